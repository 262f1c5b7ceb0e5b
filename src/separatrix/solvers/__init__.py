"""The algorithms that minimise a `Problem`. `dispatch` holds the rules for picking one."""
