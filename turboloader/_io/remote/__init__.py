"""Reads from object stores and web servers."""
