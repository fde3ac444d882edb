"""Reads HDF5 files, and the NetCDF-4 and MATLAB files that are built on them."""
