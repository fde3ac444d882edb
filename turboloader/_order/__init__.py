"""Which samples come in which batch, and where a pass stands. Nothing here reads data."""
