"""Races against other libraries: `python -m benchmarks --help`."""
