"""Reads MATLAB and HDF5 files, which hold named arrays."""
