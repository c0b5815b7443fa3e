import sys

from nas1d.harness.cli import main

sys.exit(main())
