"""Labels that belong to stretches of time or to single beats: WFDB annotations, and tables of intervals."""
