"""How it is run: the command line, the study, and the processes that train."""

import sys

# -P keeps a user's own random.py or keras.py from shadowing the real one.
PYTHON = [sys.executable, "-P", "-m"]
COMMAND = [*PYTHON, __name__]
