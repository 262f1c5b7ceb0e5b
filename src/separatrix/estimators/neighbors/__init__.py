"""The estimators that predict from the nearest training rows."""
