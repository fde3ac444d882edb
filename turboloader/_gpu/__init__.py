"""Takes batches to a device, and compiles and launches the kernels."""
