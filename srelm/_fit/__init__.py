"""From rows to a network. `pipeline.py` is the place to start."""
