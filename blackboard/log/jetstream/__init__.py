"""The log on NATS JetStream. Start at `log.py`, which implements the `Log` contract."""
