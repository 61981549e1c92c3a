"""Running a block once to get its graph, and deciding when that graph may stand in for it."""
