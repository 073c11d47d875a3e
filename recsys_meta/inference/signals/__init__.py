"""What a model reads from tables beside its weights: trends, links, words and baskets."""
