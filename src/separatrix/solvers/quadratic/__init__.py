"""These solve squared error, whose Hessian never changes and so is worth forming well, once."""
