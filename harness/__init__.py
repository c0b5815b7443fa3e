"""How it is run: the command line, the study, and the processes that train."""
