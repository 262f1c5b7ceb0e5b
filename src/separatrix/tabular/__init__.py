"""A table model is chosen, fitted and tested here."""
