"""A page on which to move a boundary and refit it. The library does all its arithmetic."""
