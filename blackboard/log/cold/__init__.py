"""Cold storage: where a trim puts the entries that it cuts from a log."""
