"""One training loop for every method, and the way from a dataset to an exported model."""
