"""A term is one or two columns' share of a score, and its expression is that share as a formula."""
