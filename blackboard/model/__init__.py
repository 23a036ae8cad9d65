"""Pure rules, a file per concept. Nothing here does I/O or reads a clock."""
