"""The page, the CSV and the figures."""
