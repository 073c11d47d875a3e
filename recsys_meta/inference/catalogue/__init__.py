"""The items on offer: their fields, changes to them, filters and search."""
