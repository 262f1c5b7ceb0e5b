"""These methods find exact nearest neighbours.

Each method only proposes candidates. Their distances all come from one formula, and equal ones are
ordered by row, so every method gives the same answer to the bit.
"""
