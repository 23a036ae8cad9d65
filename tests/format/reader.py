"""A second reader, written from docs/format.md alone. It imports nothing of the library."""

import gzip
import io
import json
import re
from hashlib import sha256

from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey


def hexadecimal(length):
    return lambda v: isinstance(v, str) and re.fullmatch(f"[0-9a-f]{{{length}}}", v)


def label(v):
    return isinstance(v, str) and 1 <= len(v) <= 512


def whole(v):
    return type(v) is int and 0 <= v <= 2**53


def nullable(test):
    return lambda v: v is None or test(v)


def each(test):
    return lambda v: isinstance(v, list) and all(map(test, v))


def shaped(required, optional=None):
    tests = required | (optional or {})
    return lambda v: (
        isinstance(v, dict)
        and required.keys() <= v.keys() <= tests.keys()
        and all(tests[name](v[name]) for name in v)
    )


def flat(v):
    inner = v.values() if isinstance(v, dict) else v if isinstance(v, list) else []
    return not any(isinstance(item, dict | list) for item in inner)


def of_type(kind):
    return lambda v: isinstance(v, kind)


ID, HASH, TEXT = hexadecimal(20), hexadecimal(64), of_type(str)
EVENT = shaped(
    {"id": ID, "type": label, "version": whole},
    {
        "topic": lambda v: v == "" or label(v),
        "facts": lambda v: isinstance(v, dict) and all(map(flat, v.values())),
        "digest": nullable(HASH),
    },
)
ENVELOPE = shaped(
    {
        "format": lambda v: whole(v) and v == 1,
        "board": ID,
        "author": label,
        "key": HASH,
        "idempotency_key": label,
        "events": lambda v: v and each(EVENT)(v),
    },
    {
        "guards": each(shaped({"stream": label, "head": nullable(HASH), "advance": of_type(bool)})),
        "fingerprint": nullable(HASH),
        "run": nullable(label),
        "cause": nullable(ID),
        "depth": whole,
        "trace": nullable(label),
        "trims": lambda v: whole(v) and v > 0,
    },
)
ACCESS_FACTS = {
    "board.created": shaped({}, {"closed": of_type(bool)}),
    "board.forked": shaped({}),
    "access.joined": shaped({}),
    "access.admitted": shaped({"name": TEXT, "public_key": TEXT}),
    "access.revoked": shaped({"name": TEXT, "public_key": TEXT}),
    "access.granted": shaped({"name": TEXT, "roles": each(TEXT), "topics": each(TEXT)}),
    "access.set": shaped({"closed": of_type(bool)}),
}
TRIM_FACTS = shaped(
    dict.fromkeys(["cold", "name", "kept"], TEXT)
    | dict.fromkeys(["through", "checked", "rolled"], lambda v: type(v) is int)
)


def is_marker(events):
    kinds = [(event["type"], event["version"]) for event in events]
    return (
        kinds == [("reader.required", 1), ("board.trimmed", 1)]
        and events[0].get("facts") == {"min_reader": 2}
        and TRIM_FACTS(events[1].get("facts"))
    )


def entries_in(segment):
    """A segment's entries, each as its time and its frames."""
    source = io.BytesIO(gzip.decompress(segment))
    while line := source.readline():
        _, time, _, length = line.split()
        data = source.read(int(length) + 1)[:-1]
        yield int(time), data.split(b"\n") if data.startswith(b'["copy"') else [data]


def signed_by(key, domain, message, signature):
    try:
        VerifyKey(bytes.fromhex(key)).verify(domain + message, bytes.fromhex(json.loads(signature)))
    except BadSignatureError:
        return False
    return True


def covers(pattern, topic):
    wanted, segments = pattern.split("."), topic.split(".")
    if wanted[-1] == ">" and len(segments) >= len(wanted):
        wanted, segments = wanted[:-1], segments[: len(wanted) - 1]
    return len(wanted) == len(segments) and all(
        w == s or (w == "*" and s) for w, s in zip(wanted, segments, strict=True)
    )


class Reader:
    def __init__(self):
        self.phase, self.board, self.closed = "empty", None, False
        self.position, self.time, self.digest, self.trims = 0, 0, bytes(32), 0
        self.keys, self.grants, self.heads, self.used = {}, {}, {}, set()

    def take(self, frame, stamp):
        """Whether the frame is accepted."""
        kind, *items = frame[1:-1].split(b",\t")
        if kind == b'"seal"':
            return self.seal(*items)
        if kind not in (b'"commit"', b'"copy"'):
            return False
        copied = kind == b'"copy"'
        signature, signed = items[2:4] if copied else items[:2]
        envelope = json.loads(signed)
        if not (ENVELOPE(envelope) and self.in_place(envelope, copied)):
            return False
        time = int(items[0]) if copied else max(stamp, self.time)
        hash = sha256(signed).digest()
        digest = sha256(self.digest + time.to_bytes(8, "big") + hash).digest()
        guards = envelope.get("guards", [])
        if not (
            signed_by(envelope["key"], b"agent-blackboard commit\n", signed, signature)
            and (not copied or (time >= self.time and json.loads(items[1]) == digest.hex()))
            and self.allowed(envelope)
            and (envelope["author"], envelope["idempotency_key"]) not in self.used
            and all(self.heads.get(guard["stream"]) == guard["head"] for guard in guards)
            and (copied or envelope.get("trims", 0) == self.trims)
        ):
            return False
        if envelope["events"][0]["type"] == "board.vacated":
            self.__init__()
            return True
        if self.phase == "empty":
            self.phase = "copying" if copied else "live"
        self.board, self.time, self.digest = envelope["board"], time, digest
        self.position += len(envelope["events"])
        self.used.add((envelope["author"], envelope["idempotency_key"]))
        self.heads |= {guard["stream"]: hash.hex() for guard in guards if guard["advance"]}
        for event in envelope["events"]:
            self.apply(event, envelope["author"], envelope["key"])
        if is_marker(envelope["events"]):
            self.trims += 1
            self.heads = {name: v for name, v in self.heads.items() if name.startswith("chain:")}
        return True

    def seal(self, signature, signed):
        closing = json.loads(signed)
        key = closing.pop("key")
        here = {"board": self.board, "position": self.position, "digest": self.digest.hex()}
        sealed = self.phase == "copying" and closing == here
        if sealed := sealed and signed_by(key, b"agent-blackboard seal\n", signed, signature):
            self.phase = "live"
        return sealed

    def in_place(self, envelope, copied):
        types = [event["type"] for event in envelope["events"]]
        if len(types) > 1 and {"board.created", "board.forked", "board.vacated"} & set(types):
            return False
        if self.phase == "empty" or types == ["board.created"]:
            return self.phase == "empty" and types == ["board.created"]
        if copied != (self.phase == "copying"):
            return False
        if types == ["board.forked"]:
            return copied and envelope["board"] != self.board
        if types == ["board.vacated"] and (copied or self.position > 1):
            return False
        return envelope["board"] == self.board

    def allowed(self, envelope):
        name, types = envelope["author"], [event["type"] for event in envelope["events"]]
        if types in (["board.created"], ["board.forked"]):
            return True
        advanced = [guard["stream"] for guard in envelope.get("guards", []) if guard["advance"]]
        free, known = not self.closed and name not in self.grants, self.keys.get(envelope["key"])
        member = known == (name, "admitted") or (free and known == (name, "joined"))
        if types == ["access.joined"] and not advanced:
            return free and (known is None or member)
        roles, topics = self.grants.get(name, (["writer"] if free else [], [">"]))
        if not member or "owner" in roles:
            return member
        needs = dict.fromkeys(["access", "admin", "board", "reader"], "owner")
        needs |= {"erasure": "owner", "verdict": "approver"} if self.closed else {}
        return "access" not in advanced and all(
            needs.get(event["type"].split(".")[0], "writer") in roles
            and (not event.get("topic") or any(covers(each, event["topic"]) for each in topics))
            for event in envelope["events"]
        )

    def apply(self, event, author, key):
        type, facts = event["type"], event.get("facts", {})
        if type not in ACCESS_FACTS or event["version"] != 1 or not ACCESS_FACTS[type](facts):
            return
        if type in ("board.created", "board.forked"):
            self.keys[key], self.grants[author] = (author, "admitted"), (["owner"], [">"])
        elif type == "access.joined":
            self.keys.setdefault(key, (author, "joined"))
        elif type in ("access.admitted", "access.revoked"):
            self.keys[facts["public_key"]] = facts["name"], type.removeprefix("access.")
        elif type == "access.granted":
            self.grants[facts["name"]] = facts["roles"], facts["topics"]
        self.closed = facts.get("closed", self.closed)
