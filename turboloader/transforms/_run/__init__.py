"""Runs the transforms that the modules above declare."""
