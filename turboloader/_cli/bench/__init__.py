"""`turboloader bench`: loaders side by side, on the same files, recipe and cores."""
