"""Solvers for the losses of support vector machines, whose corners stall plain Newton steps."""
