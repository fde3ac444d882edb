"""Datasets whose samples are cut from arrays."""
