"""`python -m typeddev`."""

import sys

from typeddev._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
