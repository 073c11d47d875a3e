"""Reads the tables of items and users, and their fields."""
