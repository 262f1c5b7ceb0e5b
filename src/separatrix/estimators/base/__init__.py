"""What the estimators share: checking input, stating a problem, and predicting."""
