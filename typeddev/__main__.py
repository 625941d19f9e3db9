"""`python -m typeddev`."""

import os
import sys

if __name__ == "__main__":
    # Python looks in the working directory first, where the checked project may have its own argparse.py or json.py.
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(sys.executable)  # as for the `typeddev` script

    from typeddev._cli.main import main

    sys.exit(main())
