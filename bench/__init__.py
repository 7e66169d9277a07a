"""The benchmarks. asv imports every module here, but no folder without an __init__.py."""
