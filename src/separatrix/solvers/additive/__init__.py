"""These parts fit an additive model, whose atoms each have a normal prior of their own."""
