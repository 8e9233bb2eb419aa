"""Train a reader of fields, on fields that are composed from real digits and drawn marks."""
