"""The sums that a fit needs, and the sources of rows that they come from."""
