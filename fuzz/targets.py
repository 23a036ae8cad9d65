"""What is fuzzed. Each target takes any bytes, and may refuse them only with the library's errors.

Nothing here needs atheris, so the tests replay what it found through the same functions.
"""

import io
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

import msgspec

from blackboard import BlackboardError, Board
from blackboard.features.lessons.cli import read_drawers
from blackboard.features.tasks.cli.exports import read_export
from blackboard.interfaces.files.observation_file import ObservationFile
from blackboard.kernel.catalog import KINDS
from blackboard.kernel.index import scans
from blackboard.kernel.index.replay import replaying
from blackboard.log import frames
from blackboard.log.contract import FREE_LANE
from blackboard.operations.verification import verify_lines

SUFFIXES = ("csv", "tsv", "json", "jsonl", "beads", "toml")
FILES = (
    b'topic,text,confidence,observed_at\na.b,"x, y",50%,2030-01-31 09:30\n',
    b"topic\ttext\ttags\tvalid_for\na\tx\tp;q\t2h\n",
    b'{"rows": [{"topic": "a", "text": "x", "data": {"n": [1.5, null]}}]}',
    b'{"topic": "a", "text": "x", "value": 1e3, "observed_at": "31/01/2030"}\n',
    b'{"id": "b-1", "title": "x", "status": "open", "priority": 1, "dependencies": []}\n',
    b'[box]\nabout = "x"\npaths = ["src/*"]\n',
)


@cache
def _sample(folder):
    """A small board's entries, its owner's signer and its export."""
    with Board.open(folder / "sample", agent="owner", create=True, keys=folder / "keys") as board:
        seen = board.observe("a", "x", about="q", value=1, valid_for="1h", data={"a": [1]})
        board.decide("d", "y", because=[seen])
        board.tasks.claim(board.tasks.add("Look")).done("Looked")
        board.state.put("flag", 1)
        board.erase(seen, reason="r")
        board.export(folder / "sample.jsonl")
        log = board._session.replica.log
        signer = board._session.writer.keyring.signer(board.status().id, "owner")
        entries = list(log.read(0, log.head().sequence))
    return entries, signer, (folder / "sample.jsonl").read_bytes()


def commits(data, folder):
    """Fold the bytes as they are, and again properly signed, so that they get past the verdict."""
    entries, signer, _ = _sample(folder)
    lines = [data]
    with suppress(frames.Malformed):
        if isinstance(commit := frames.parse(data), frames.Commit):
            events = [
                msgspec.structs.replace(heading, digest=stored and sha256(stored).hexdigest())
                for heading, stored in commit.pairs()
            ]
            own = frames.parse(entries[0].data).envelope
            envelope = frames.Envelope(1, own.board, own.author, own.key, "fuzz", events)
            lines.append(frames.sign_commit(envelope, commit.contents, signer).encode())
    last = entries[-1]
    more = [
        last._replace(sequence=last.sequence + n, lane=FREE_LANE, data=line)
        for n, line in enumerate(lines, 1)
    ]
    with replaying(None, folder) as replay:
        try:
            view = replay.feed([*entries, *more])
        except BlackboardError:
            assert b"reader.required" in data
            return
        for each in view.events_at(range(1, view.position + 1)):
            each.model_dump_json()
        for kind in KINDS.values():
            view.records_at(kind, [row["position"] for row in scans.version_rows(view, kind, 0)])


def exports(data, folder):
    """The check that import begins with; what passes it must import."""
    with suppress(BlackboardError):
        if not verify_lines(io.BytesIO(data)).ok:
            return
    (file := folder / "input.jsonl").write_bytes(data)
    with suppress(BlackboardError):
        Board.from_export(file, folder / "imported").close()


def files(data, folder):
    """The first byte chooses the reader."""
    suffix = SUFFIXES[data[0] % len(SUFFIXES)] if data else "csv"
    (file := Path(folder) / f"input.{suffix}").write_bytes(data[1:])
    with suppress(BlackboardError):
        if reader := {"beads": read_export, "toml": read_drawers}.get(suffix):
            reader(str(file))
        else:
            with ObservationFile(file) as rows:
                list(rows)


def seeds(target, folder):
    if target is files:
        return [bytes([number]) + file for number, file in enumerate(FILES)]
    entries, _, export = _sample(folder)
    return [export] if target is exports else [entry.data for entry in entries]


TARGETS = {target.__name__: target for target in (commits, exports, files)}
