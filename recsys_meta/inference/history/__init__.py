"""From what a user did to what a model reads."""
