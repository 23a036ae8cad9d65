"""The verbs on reservations, and how they read the paths that a caller gives."""
