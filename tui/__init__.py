"""What is shown. It only reads a results folder."""
