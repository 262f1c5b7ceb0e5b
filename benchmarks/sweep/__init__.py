"""Every estimator's fit and predict, on many generated shapes, against the fastest peer."""
