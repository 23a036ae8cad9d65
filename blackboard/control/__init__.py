"""Teams, and the worker that runs their handlers."""
