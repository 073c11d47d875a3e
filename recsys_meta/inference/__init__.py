"""Answers from an exported model. Nothing here imports torch."""
