"""From a proposal to a signed commit."""

import os
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256, shake_128
from typing import Any, NamedTuple

import msgspec

from blackboard.kernel.model.rules import Draft
from blackboard.log.contents import encode_content
from blackboard.log.frames import Heading

OUTLINE_CHARS = 16
_ID_CHARS, _SALT_CHARS = 20, 32
_SORTED = msgspec.json.Encoder(order="deterministic")


def new_id() -> str:
    return os.urandom(_ID_CHARS // 2).hex()


class Composed(NamedTuple):
    headings: list[Heading]
    contents: list[bytes]
    salts: list[str]


def compose(drafts: Sequence[Draft], seed: bytes) -> Composed:
    """Split drafts into headings and contents.

    Ids and salts come from the seed, so a retry of the same write reuses the blobs that it stored.
    """
    stride = _ID_CHARS + _SALT_CHARS
    random = shake_128(seed).hexdigest(len(drafts) * stride // 2)
    # A commit's ids begin alike, so that a large one touches few pages of the index of ids.
    prefix, shape = random[:2], None
    headings, contents, salts = composed = Composed([], [], [])
    for start, (payload, topic, id) in zip(range(0, len(random), stride), drafts, strict=True):
        if type(payload) is not shape:  # a model's attributes are slow to read
            shape = type(payload)
            type_, version, erasable = shape.TYPE, shape.VERSION, sorted(shape.CONTENT)
            dump = shape.__pydantic_serializer__.to_python
        facts = dump(payload, mode="json", exclude_defaults=True, exclude_unset=True)
        secret = {name: facts.pop(name) for name in erasable if name in facts}
        digest = None
        if secret:
            salt = random[start + _ID_CHARS : start + stride]
            content, digest = encode_content(secret, salt)
            contents.append(content)
            salts.append(salt)
        id = id or prefix + random[start + 2 : start + _ID_CHARS]
        headings.append(Heading(id, type_, version, topic, facts, digest))
    return composed


def fingerprint(verb: str, request: Mapping[str, Any], salts: Iterable[str]) -> str:
    """A hash of a request, to tell a repeat from another use of the same idempotency key.

    Its first part covers only the verb, topics and names, which an erasure leaves anyway. The rest
    covers the whole request and is salted, so it cannot confirm a guess at erased content.
    Arguments that are None do not count.
    """
    given = {name: value for name, value in request.items() if value is not None}
    named = [(part.get("topic"), part.get("name")) for part in given.get("items", [given])]
    outline = sha256(_SORTED.encode([verb, named])).hexdigest()
    whole = sha256(_SORTED.encode([verb, list(salts), given])).hexdigest()
    return outline[:OUTLINE_CHARS] + whole[OUTLINE_CHARS:]
