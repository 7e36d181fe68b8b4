"""`python -m sosdsl`."""

import sys

from sosdsl.cli import main

if __name__ == "__main__":
    sys.exit(main())
