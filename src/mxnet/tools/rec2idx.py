#!/usr/bin/env python3
"""``reglue index``, under the name that MXNet gave it."""

import sys

from reglue import cli

if __name__ == "__main__":
    sys.exit(cli.main(["index", *sys.argv[1:]]))
