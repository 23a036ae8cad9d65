"""Stock agents, written against the public API alone."""
