"""From what a user did to what a model reads.

Events come from a request (`posted`), or from a dataset and the database (`recorded`). All become the same
records (`events`). `reading` alone then decides which of them the model reads and which items a list hides,
for serving, the backtest and training alike. `reader` does that for a batch of requests.
"""
