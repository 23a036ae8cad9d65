"""The log: the only truth. Its format, its contract and its two back ends."""
