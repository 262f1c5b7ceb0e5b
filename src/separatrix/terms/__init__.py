"""Terms, each of which is one or two columns' share of a score, and their expressions."""
