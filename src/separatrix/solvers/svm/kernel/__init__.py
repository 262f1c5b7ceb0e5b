"""These solve a kernel machine's dual: `decomposition` picks working sets for the others."""
