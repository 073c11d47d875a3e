"""Datasets: their schema, cleaning, time split and episodes."""
