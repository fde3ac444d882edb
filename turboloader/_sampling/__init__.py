"""Decides which samples come in which batch, and records where a loop stands. It reads no data."""
