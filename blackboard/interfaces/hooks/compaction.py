"""Whether a host that says that it may compact has really done so.

Gemini CLI sends `PreCompress` before every request to its model, and only then decides whether the
conversation is long enough to compress. Its transcript notes the size of each request, so a
compression shows as a fall in that size.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from .conversation import Conversation

_SIZE = re.compile(rb'"tokens":\s*\{\s*"input":\s*(\d{1,12})')
_TAIL_BYTES = 2**22
_FALL = 0.8
"""A request below this share of the previous one's size shows a compression."""


def has_happened(talk: Conversation) -> bool:
    if talk.host.name != "gemini":
        return True
    before, size = talk.notes.read("tokens"), _latest_size(Path(talk.event.transcript))
    if not talk.event.automatic:
        talk.notes.drop("tokens")
        return True
    if size is None:  # with nothing to go by, the host is believed, but not at every request
        believed = not talk.notes.has("compacted", within=600)
        if believed:
            talk.notes.write("compacted", "yes")
        return believed
    talk.notes.write("tokens", str(size))
    return before.isdigit() and size < int(before) * _FALL


def _latest_size(transcript: Path) -> int | None:
    with suppress(OSError, IndexError):
        if transcript.is_file():
            with transcript.open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
                return int(_SIZE.findall(file.read())[-1])
    return None
