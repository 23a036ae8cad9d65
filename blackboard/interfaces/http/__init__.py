"""The HTTP service: every plain verb as a route, events as a stream, and the dashboard."""
