"""Paths, and access to local and remote files."""
