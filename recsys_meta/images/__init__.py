"""Few-shot image classification, on the recommenders' inner loop, modulation, routing and training loop."""
