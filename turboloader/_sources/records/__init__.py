"""Datasets whose samples are records in shards."""
