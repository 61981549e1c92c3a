"""Arrays, the gradient tape, writes, and the dispatch of operators."""
