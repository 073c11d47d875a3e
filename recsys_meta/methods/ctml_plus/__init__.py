"""The default model: CTML's meta-learning on cross-fitted item statistics. See docs/ctml-plus.md."""
