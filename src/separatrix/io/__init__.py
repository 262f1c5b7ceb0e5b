"""This package turns files and data frames into columns of numbers, dates, levels and words."""
