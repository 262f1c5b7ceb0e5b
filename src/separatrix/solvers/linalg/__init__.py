"""Factorisations, rank decisions and changes of basis that several solvers share."""
