"""Measures a scorer on held-out users and makes its report. It trains nothing."""
