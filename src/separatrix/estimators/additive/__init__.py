"""Additive models: a curve or a table of levels for each column, and surfaces for a few pairs."""
