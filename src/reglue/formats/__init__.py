"""Files. Only this package knows byte layouts and JSON spellings."""
