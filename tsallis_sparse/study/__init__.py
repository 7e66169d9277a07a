"""From settings to records, and from records to a report."""
