"""Events' content: salted, digested, and kept in the frame or, when that is too large, in blobs."""

import re
from contextlib import AbstractContextManager, nullcontext
from hashlib import sha256
from typing import Any

import msgspec

from blackboard.common.errors import Invalid

from .blobs import FolderBlobs
from .contract import Blobs, Log
from .frames import ERASED, IN_BLOB, MAX_ENVELOPE_BYTES, Commit
from .sizes import Oversized

MAX_CONTENT_BYTES = 32 * 2**20
SALT = "salt"
SNAPSHOT_BLOBS = "snapshot-"
"""How the names of blobs that hold derived data begin."""
_ROOM_FOR_A_COPY = 100
_DIGEST = re.compile(rb'"([0-9a-f]{64})"')
_FREE = nullcontext()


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
        raise Oversized(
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


def storing(commit: Commit, log: Log) -> AbstractContextManager[object]:
    """Keeps `delete_strays` away from a commit's blobs until the commit is in the log."""
    large = sum(map(len, commit.contents)) + len(commit.signed) > log.max_bytes // 2
    return log.blobs.locked(shared=True) if large and isinstance(log.blobs, FolderBlobs) else _FREE


def delete_strays(log: Log, blobs: FolderBlobs) -> None:
    """Delete the content that no entry names: its write failed, or its entry has been cut."""
    with blobs.locked(shared=False):
        if not (strays := blobs.files(blob_name(""))):
            return
        start = log.start().sequence
        named: set[str] = set()
        for entry in log.read(start, log.head().sequence):
            if IN_BLOB in entry.data:
                named.update(blob_name(each.decode()) for each in _DIGEST.findall(entry.data))
        blobs.discard([file for file in strays if file.name not in named])
