"""Files of labelled rows, a format a module."""
