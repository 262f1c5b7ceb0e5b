"""From files and data frames to columns: readers, numbers, dates and spellings."""
