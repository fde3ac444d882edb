"""The executor that makes batches in Python, in worker processes or on the calling thread."""
