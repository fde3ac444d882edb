"""Reads Zarr stores."""
