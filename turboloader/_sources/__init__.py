"""Where the samples are, for each format."""
