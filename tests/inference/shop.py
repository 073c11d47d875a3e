"""A catalogue with what a shop steers by, and one user of it."""

import numpy as np

NOW = "2030-01-01T00:00:00Z"
BRANDS = ["Acme", "ACME ", "Bolt", "Crux", None]
RATINGS = {"1": 5, "7": 4, "3": 1, "20": 5}


def stocked(model):
    """With brands, margins and stock levels, and one item withdrawn."""
    random = np.random.default_rng(0)
    attributes = {
        item_id: {
            "brand": BRANDS[random.integers(len(BRANDS))],
            "margin": [None, -1, 0.1, 0.4, 2.0][random.integers(5)],
            "in_stock": bool(random.random() < 0.8),
        }
        for item_id in model.catalogue.ids
    }
    return model.with_items(attributes, withdrawn=["9"], partial=True)
