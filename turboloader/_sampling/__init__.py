"""Which samples come in which batch, and where a loop stands. Nothing here reads data."""
