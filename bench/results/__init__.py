"""The results folder: its layout, journals and Parquet tables."""
