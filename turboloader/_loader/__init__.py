"""`Loader`, its iterator, and the choice of an executor."""
