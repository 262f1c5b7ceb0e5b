"""The Matplotlib pictures that `separatrix.plot` offers."""
