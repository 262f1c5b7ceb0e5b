"""Newton's method has one loop, and several parts that find its steps."""
