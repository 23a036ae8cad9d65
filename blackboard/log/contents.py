"""Events' content: salted, digested, and kept in the frame or, when that is too large, in blobs."""

from hashlib import sha256
from typing import Any

import msgspec

from blackboard.model.errors import Invalid

from .contract import Blobs, Log
from .frames import ERASED, IN_BLOB, MAX_ENVELOPE_BYTES, Commit

MAX_CONTENT_BYTES = 32 * 2**20
SALT = "salt"
_ROOM_FOR_A_COPY = 100


def encode_content(fields: dict[str, Any], salt: str) -> tuple[bytes, str]:
    """The content's bytes, and their digest."""
    content = msgspec.json.encode({SALT: salt, **fields})
    if len(content) > MAX_CONTENT_BYTES:
        raise Invalid(
            f"One event holds {len(content):,} bytes, and the limit is {MAX_CONTENT_BYTES:,}.",
            "Split it, or keep the bulk elsewhere and record where.",
        )
    return content, sha256(content).hexdigest()


def blob_name(digest: str) -> str:
    return f"content-{digest}"


def fetch(stored: bytes, digest: str, blobs: Blobs | None) -> bytes | None:
    """The content that `stored` stands for, or None if it is gone or is not what was signed."""
    content: bytes | None = stored
    if stored == IN_BLOB:
        content = blobs.get(blob_name(digest)) if blobs else None
        if content and (b"\t" in content or b"\n" in content or b"\r" in content):
            return None
    if content is None or content == ERASED or sha256(content).hexdigest() != digest:
        return None
    return content


def fitted(commit: Commit, log: Log) -> bytes:
    """The commit's frame, with its largest contents moved to blobs until the log can take it."""
    most = log.max_bytes - _ROOM_FOR_A_COPY
    frame = commit.encode()
    if len(frame) <= most and len(commit.signed) <= MAX_ENVELOPE_BYTES:
        return frame
    contents = list(commit.contents)
    bare = commit._replace(contents=[IN_BLOB] * len(contents)).encode()
    if len(bare) > most or len(commit.signed) > MAX_ENVELOPE_BYTES:
        raise Invalid(
            f"The commit's names and links come to {len(bare):,} bytes, and the limit is "
            f"{min(most, MAX_ENVELOPE_BYTES):,}.",
            "Write fewer events or links at once.",
        )
    excess = len(frame) - most
    for place in sorted(range(len(contents)), key=lambda i: -len(contents[i])):
        if excess <= 0:
            break
        log.blobs.put(blob_name(sha256(contents[place]).hexdigest()), contents[place])
        excess -= len(contents[place]) - len(IN_BLOB)
        contents[place] = IN_BLOB
    return commit._replace(contents=contents).encode()
