"""The scripts that came with MXNet, which other scripts run by their paths."""
