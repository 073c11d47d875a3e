"""Meta-learning parts for any domain. Fast weights are flat: one row of numbers per task."""
