"""What a fitted model is: a network, the kind of its input, and a head for its task."""
