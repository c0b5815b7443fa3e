"""The Textual app. It only reads a results folder."""
