"""Logistic regression and its path."""
