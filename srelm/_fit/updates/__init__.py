"""Adding and forgetting rows. A learner never changes, so a failed update loses nothing."""
