"""Pages: the report and the explorer."""
