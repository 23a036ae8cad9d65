"""The idempotency keys of trimmed commits, as hashes packed into buckets: 14 bytes a key."""

from collections import defaultdict
from collections.abc import Iterable
from hashlib import sha256
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from blackboard.kernel.index.view import View

_BUCKET_BYTES, _HASH_BYTES = 2, 16
_BUCKET = "SELECT hashes FROM used_keys WHERE bucket = ?"


def has(view: "View", author: str, key: str) -> bool:
    bucket, rest = _hashed(author, key)
    return any(rest in hashes for (hashes,) in view.query(_BUCKET, [bucket]))


def add(view: "View", keys: Iterable[tuple[str, str]]) -> None:
    """Store pairs of an author and a key. Call it within a transaction."""
    buckets: defaultdict[int, bytearray] = defaultdict(bytearray)
    for author, key in keys:
        bucket, rest = _hashed(author, key)
        buckets[bucket] += rest
    for bucket, hashes in sorted(buckets.items()):
        earlier = b"".join(row[0] for row in view.query(_BUCKET, [bucket]))
        view.query("REPLACE INTO used_keys VALUES (?, ?)", (bucket, earlier + hashes))


def _hashed(author: str, key: str) -> tuple[int, bytes]:
    name = author.encode()
    hash = sha256(b"%d %s%s" % (len(name), name, key.encode())).digest()
    return int.from_bytes(hash[:_BUCKET_BYTES]), hash[_BUCKET_BYTES:_HASH_BYTES]
