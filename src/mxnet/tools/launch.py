#!/usr/bin/env python3
"""``reglue launch``, under the name that MXNet gave it."""

import sys

from reglue import cli

if __name__ == "__main__":
    sys.exit(cli.main(["launch", *sys.argv[1:]]))
