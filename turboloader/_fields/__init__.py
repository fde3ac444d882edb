"""The parts of a sample: how users declare them, and how they are read."""
