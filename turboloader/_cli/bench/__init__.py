"""`turboloader bench` times loaders side by side, on the same files, recipe and cores."""
