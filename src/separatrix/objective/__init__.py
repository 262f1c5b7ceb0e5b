"""Losses, penalties and kernels are the mathematics, which never sees storage."""
