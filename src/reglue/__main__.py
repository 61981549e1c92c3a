"""``python -m reglue`` is the ``reglue`` command."""

import sys

from reglue.cli import main

sys.exit(main())
