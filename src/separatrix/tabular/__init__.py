"""From a table to a tested model: choosing its terms, tuning, and the held-out test."""
