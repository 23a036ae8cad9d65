"""The stored format: signed envelopes in one-line frames. `docs/format.md` specifies it.

Frozen. A signature covers stored bytes, and nothing is ever serialised again to be checked. Each
frame is a JSON array whose items are parted by a comma and a tab; since compact JSON holds no tab,
splitting there gives back the exact bytes that were signed or digested.
"""

import re
from hashlib import sha256
from typing import Annotated, NamedTuple, TypeVar

import msgspec
from msgspec import Meta

from .keys import Signer, verify

FORMAT = 1
MAX_ENVELOPE_BYTES = 900_000
ERASED = b"null"
"""Stands where content has been erased."""
IN_BLOB = b'"blob"'
"""Stands where content is kept in the blob named for its digest."""
FIRST_DIGEST = bytes(32)
ORIGIN_LANE = "origin"
"""Whoever creates a board, or copies one in, appends here; so only one of them can."""

_SEPARATOR = b",\t"
_COMMIT_DOMAIN = b"agent-blackboard commit\n"
_SEAL_DOMAIN = b"agent-blackboard seal\n"
_HEX = re.compile(rb'"[0-9a-f]+"')
_TIME = re.compile(rb"0|[1-9][0-9]{0,16}")

_Id = Annotated[str, Meta(pattern=r"\A[0-9a-f]{20}\Z")]
_Hash = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
_Label = Annotated[str, Meta(min_length=1, max_length=512)]
_Whole = Annotated[int, Meta(ge=0, le=2**53)]
_Scalar = str | int | float | bool | None
T = TypeVar("T")


class Malformed(Exception):
    """The bytes are not a frame of this format."""


class _Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Guard(_Strict, frozen=True):
    stream: _Label
    head: _Hash | None
    """The hash of the last accepted commit that advanced the stream."""
    advance: bool


class Heading(_Strict, frozen=True, gc=False):
    """The part of an event that is signed, and stays."""

    id: Annotated[str, Meta(min_length=20, max_length=20)]
    type: _Label
    version: _Whole
    topic: Annotated[str, Meta(max_length=512)] = ""
    facts: dict[str, _Scalar | list[_Scalar] | dict[str, _Scalar]] = {}
    digest: Annotated[str, Meta(min_length=64, max_length=64)] | None = None
    """Of its salted content, if it has content."""


class Envelope(_Strict, frozen=True):
    format: Annotated[int, Meta(ge=FORMAT, le=FORMAT)]
    board: _Id
    author: _Label
    key: _Hash
    idempotency_key: _Label
    events: Annotated[list[Heading], Meta(min_length=1)]
    guards: list[Guard] = []
    fingerprint: _Hash | None = None
    run: _Label | None = None
    cause: _Id | None = None
    depth: _Whole = 0
    trace: _Label | None = None
    trims: Annotated[int, Meta(ge=1, le=2**53)] = 0
    """How many trims its writer had seen. It is left out while that is none."""

    def __post_init__(self) -> None:
        """Events' ids and digests are checked together, for a fraction of a pattern's cost."""
        digits = "".join([event.id + (event.digest or "") for event in self.events])
        if digits.encode().translate(None, b"0123456789abcdef"):
            raise ValueError("an event's id or digest is not in lower-case hexadecimal")


class Closing(_Strict, frozen=True):
    """What a seal vouches for."""

    board: _Id
    position: _Whole
    digest: _Hash
    key: _Hash


class Copied(NamedTuple):
    """What a copy of a commit keeps of the log that it came from."""

    time: int
    digest: bytes


class Commit(NamedTuple):
    envelope: Envelope
    signed: bytes
    signature: bytes
    contents: list[bytes]
    """One for each event that has a digest, in order."""
    copy: Copied | None = None

    @property
    def hash(self) -> bytes:
        return sha256(self.signed).digest()

    def is_authentic(self) -> bool:
        return verify(self.envelope.key, _COMMIT_DOMAIN + self.signed, self.signature)

    def pairs(self) -> list[tuple[Heading, bytes | None]]:
        """Each event with what stands for its content, or None if it never had any."""
        contents = iter(self.contents)
        return [(e, next(contents, ERASED) if e.digest else None) for e in self.envelope.events]

    def encode(self) -> bytes:
        kind = [b'"commit"']
        if self.copy:
            kind = [b'"copy"', b"%d" % self.copy.time, _quoted_hex(self.copy.digest)]
        return _frame(*kind, _quoted_hex(self.signature), self.signed, *self.contents)


class Seal(NamedTuple):
    """The last frame of a copy."""

    closing: Closing
    signed: bytes
    signature: bytes

    def is_authentic(self) -> bool:
        return verify(self.closing.key, _SEAL_DOMAIN + self.signed, self.signature)

    def encode(self) -> bytes:
        return _frame(b'"seal"', _quoted_hex(self.signature), self.signed)


def sign_commit(envelope: Envelope, contents: list[bytes], signer: Signer) -> Commit:
    signed = msgspec.json.encode(envelope)
    return Commit(envelope, signed, signer.sign(_COMMIT_DOMAIN + signed), contents)


def sign_seal(board: str, position: int, digest: bytes, signer: Signer) -> Seal:
    closing = Closing(board, position, digest.hex(), signer.public_key)
    signed = msgspec.json.encode(closing)
    return Seal(closing, signed, signer.sign(_SEAL_DOMAIN + signed))


def lines(entry: bytes) -> list[bytes]:
    """The frames of a log's entry. Only copies come several to an entry."""
    return entry.split(b"\n") if entry.startswith(b'["copy"') else [entry]


def parse(line: bytes) -> Commit | Seal:
    if not (line.startswith(b"[") and line.endswith(b"]")) or b"\n" in line or b"\r" in line:
        raise Malformed("it is not a frame")
    match line[1:-1].split(_SEPARATOR):
        case [b'"commit"', signature, signed, *contents]:
            return Commit(_decoded(signed, Envelope), signed, _from_hex(signature, 64), contents)
        case [b'"copy"', time, digest, signature, signed, *contents] if _TIME.fullmatch(time):
            copy, envelope = Copied(int(time), _from_hex(digest, 32)), _decoded(signed, Envelope)
            if len(contents) != sum(event.digest is not None for event in envelope.events):
                raise Malformed("it has more or fewer contents than its events")
            return Commit(envelope, signed, _from_hex(signature, 64), contents, copy)
        case [b'"seal"', signature, signed]:
            return Seal(_decoded(signed, Closing), signed, _from_hex(signature, 64))
    raise Malformed("it is no known kind of frame")


def next_digest(digest: bytes, time: int, commit_hash: bytes) -> bytes:
    return sha256(digest + time.to_bytes(8, "big") + commit_hash).digest()


def lane_of(stream: str) -> str:
    """A name for the stream that is safe in a subject, whatever the stream is called."""
    return sha256(stream.encode()).hexdigest()[:32]


def _frame(*items: bytes) -> bytes:
    return b"[" + _SEPARATOR.join(items) + b"]"


def _quoted_hex(data: bytes) -> bytes:
    return b'"' + data.hex().encode() + b'"'


def _from_hex(item: bytes, size: int) -> bytes:
    if len(item) != 2 * size + 2 or not _HEX.fullmatch(item):
        raise Malformed("its signature or digest is ill-formed")
    return bytes.fromhex(item[1:-1].decode())


def _decoded(signed: bytes, shape: type[T]) -> T:
    if len(signed) > MAX_ENVELOPE_BYTES:
        raise Malformed(f"its envelope is larger than {MAX_ENVELOPE_BYTES:,} bytes")
    try:
        return msgspec.json.decode(signed, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Malformed(f"its envelope is ill-formed ({str(error)[:200]})") from error
