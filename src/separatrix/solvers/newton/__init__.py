"""Newton's method: one loop, and the parts that find its steps."""
