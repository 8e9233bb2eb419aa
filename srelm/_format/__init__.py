"""The model file, its upgrades, and the safe writing of any output."""
