"""Agents' text inside our own sentences is always shown as quoted data."""

import json


def quoted(text: str, most: int = 300) -> str:
    """The text on one line, between quotes that it cannot close."""
    return json.dumps(text if len(text) <= most else f"{text[: most - 1]}…", ensure_ascii=False)
