#!/usr/bin/env python3
"""``reglue im2rec``, under the name that MXNet gave it."""

import sys

from reglue import cli

if __name__ == "__main__":
    sys.exit(cli.main(["im2rec", *sys.argv[1:]]))
