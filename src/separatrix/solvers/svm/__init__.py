"""These solve support vector machines, whose losses have kinks that stall plain Newton steps."""
