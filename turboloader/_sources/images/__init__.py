"""Datasets with one image in each file."""
