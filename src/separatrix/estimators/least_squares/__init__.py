"""The estimators that minimise squared error."""
