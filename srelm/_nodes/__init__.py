"""Drawing hidden nodes: the families, and the trials that choose their settings."""
