"""Regressions beyond squared error: counts and amounts, robust fits, quantiles and any loss."""
