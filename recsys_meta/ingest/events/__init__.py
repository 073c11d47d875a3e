"""Cleans, orders and splits the events."""
