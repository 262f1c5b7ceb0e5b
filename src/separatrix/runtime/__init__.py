"""Compilation, threads and progress."""
