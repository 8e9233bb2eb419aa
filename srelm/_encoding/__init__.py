"""How cells, frames and pictures become rows of numbers, and how that is learnt from data."""
