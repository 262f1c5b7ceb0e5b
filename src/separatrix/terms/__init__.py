"""The terms of a model's score, and the expressions that describe them."""
