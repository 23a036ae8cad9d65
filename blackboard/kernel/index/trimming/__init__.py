"""What a trim does to a host's index, and how a host reaches what has been trimmed."""
