"""What editors read for the functions that are made at import. Nothing here is imported when a program runs."""
