"""What ``nd``, ``sym`` and ``np`` share: dispatch, and their functions and methods."""
