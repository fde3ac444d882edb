"""The sources, which say where the samples of each format are."""
