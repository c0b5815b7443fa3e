"""Reads records from text, MATLAB and HDF5 files, which need not state their rate, unit or leads."""
