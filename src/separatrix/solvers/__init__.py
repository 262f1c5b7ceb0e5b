"""One algorithm a file. `choose` holds the rules for picking one."""
