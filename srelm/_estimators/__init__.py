"""scikit-learn's protocol, over the method."""
