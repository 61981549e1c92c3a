"""Graph to graph: the rewrite driver, its rules, and the partitioner."""
