"""Readers for each source of ratings, and the job that turns one into a stored dataset."""
