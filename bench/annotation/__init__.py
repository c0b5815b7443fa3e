"""Marks the episodes in long recordings: it reads them in chunks, scores their rows, and joins those in time."""
