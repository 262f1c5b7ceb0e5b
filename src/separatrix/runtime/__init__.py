"""This package compiles kernels, runs threads, reaches backends and shows progress."""
