"""Reads datasets whose samples are rows or windows of arrays."""
