"""Reads long records in parts, and finds what cannot be read in them. Nothing here loads Keras."""
