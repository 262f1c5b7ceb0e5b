"""Losses and penalties: the mathematics, which never sees storage."""
