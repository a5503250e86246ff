"""``python -m manifoldgraphs`` is the command ``manifoldgraphs``."""

import sys

from ._cli.command import main

if __name__ == "__main__":
    sys.exit(main())
