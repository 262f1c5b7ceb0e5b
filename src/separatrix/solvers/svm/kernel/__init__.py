"""The dual of a kernel machine: `decomposition` picks working sets, and the rest solve them."""
