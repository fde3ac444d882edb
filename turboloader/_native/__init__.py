"""The executor that makes batches on the core's threads."""
