"""What every layer shares: errors, source locations, devices, dtypes, modes and random state."""
