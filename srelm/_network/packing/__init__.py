"""How the parts of a network are laid out in memory for the kernels."""
