"""The board and its verbs, a file per group."""
