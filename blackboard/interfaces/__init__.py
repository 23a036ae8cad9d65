"""The ways to use a board other than from Python. They translate calls, and hold no rules."""
