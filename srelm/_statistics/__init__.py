"""The sums over rows from which a readout is solved."""
