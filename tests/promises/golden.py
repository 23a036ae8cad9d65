"""Golden boards: what a release stored, and what it read there. They are never made again.

A new type or version of event needs another. Add it to `story.py`, then run:

    PYTHONPATH=tests .venv/bin/python -m promises.golden NAME
"""

import gzip
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

from blackboard import Board
from blackboard.kernel.catalog import KINDS
from blackboard.kernel.index import scans
from blackboard.log.cold import stores

FOLDER = Path(__file__).with_name("boards")
PAST_READINGS = 3
_COLD_FOLDER = stores._Folder


def names():
    return sorted(path.name for path in FOLDER.iterdir() if path.is_dir())


def answers(name):
    return json.loads(gzip.decompress((FOLDER / name / "answers.json.gz").read_bytes()))


def cold_storage_in(folder):
    """While it is entered, cold storage's files are in this folder, whatever its address says."""

    class Mapped(_COLD_FOLDER):
        def __init__(self, address, instance):
            super().__init__(str(folder), instance)
            self.address = address

    return mock.patch.object(stores, "_Folder", Mapped)


def stored_types(name):
    """Each type and version in its log, read without the library."""
    uri = f"{(FOLDER / name / 'board' / 'log.db').as_uri()}?immutable=1"
    with closing(sqlite3.connect(uri, uri=True)) as log:
        is_cut = log.execute("select 1 from sqlite_master where name = 'kept_events'").fetchone()
        table = "kept_events" if is_cut else "stored_events"
        entries = log.execute(f"select cast(state as blob) from {table}").fetchall()
    frames = [json.loads(line) for (entry,) in entries for line in entry.splitlines()]
    envelopes = [frame[2 if frame[0] == "commit" else 4] for frame in frames if frame[0] != "seal"]
    return {(event["type"], event["version"]) for each in envelopes for event in each["events"]}


def read_status(board):
    status = board.status().model_dump(mode="json")
    return {key: status[key] for key in ("id", "position", "recorded_at", "digest", "closed")}


def read_records(board):
    events = {
        f"event {each.position}": each.model_dump(mode="json") for each in board.events(types=">")
    }
    return events | read_index(board)


def read_index(board):
    """Every record in the index. An event can begin records of several kinds."""
    view, found = board._session.view(), {}
    for name, kind in KINDS.items():
        origins = sorted({row["position"] for row in scans.version_rows(view, kind, 0)})
        for each in view.records_at(kind, origins):
            found[f"{name} {each.id}"] = each._as_of(view.now).model_dump(mode="json")
    return found


def read_table(board, name):
    cursor = board.sql(f'select * from "{name}"')
    columns = [(each[0], str(each[1])) for each in cursor.description]
    rows = [
        {name: _cell(value, type) for (name, type), value in zip(columns, row, strict=True)}
        for row in cursor.fetchall()
    ]
    return json.loads(json.dumps(rows, default=_spelled))


def _cell(value, type):
    if isinstance(value, float):
        return round(value, 9)  # a mean depends on the order of its terms
    return json.loads(value) if type == "JSON" and value is not None else value


def _spelled(value):
    return value.astimezone(UTC).isoformat() if isinstance(value, datetime) else str(value)


def read_content(board):
    """What is kept out of records and tables, for its size or its encoding."""
    from promises.story import THREAD

    from blackboard.langgraph import BlackboardSaver, BlackboardStore

    saved = BlackboardSaver(board).get_tuple(THREAD)
    return {
        "results": {each.id: board.results.get(each) for each in board.results.list()},
        "checkpoint": saved.checkpoint,
        "metadata": saved.metadata,
        "writes": [list(each) for each in saved.pending_writes],
        "item": BlackboardStore(board).get(("users", "ann"), "likes").value,
    }


def differences(recorded, found, place=""):
    """Where `found` lacks or alters something recorded. It may have more fields."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        for key, value in recorded.items():
            if key in found:
                yield from differences(value, found[key], f"{place}/{key}")
            else:
                yield f"{place}/{key} is gone"
    elif isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        for index, pair in enumerate(zip(recorded, found, strict=True)):
            yield from differences(*pair, f"{place}/{index}")
    elif recorded != found:
        yield f"{place} was {recorded!r:.200} and is {found!r:.200}"


def unmatched(recorded, found):
    """The rows on either side that have no partner on the other, in whatever order they come."""
    lost, spare = [], list(found)
    for row in recorded:
        partner = next((each for each in spare if not any(differences(row, each))), None)
        if partner is None:
            lost.append(row)
        else:
            spare.remove(partner)
    return lost, spare


def make(target):
    from promises import story

    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, cold_storage_in(target / "cold"):
        os.environ["BLACKBOARD_HOME"] = scratch
        story.tell(made := Path(scratch) / "board", Path(scratch))
        with Board.open(made, agent="owner") as board:
            board.export(target / "export.jsonl")
            keyring, id = board._session.writer.keyring, board.status().id
            key = target / "board" / keyring._path(id, story.KEEPER).relative_to(made)
            read = _read_all(board)
        key.parent.mkdir(parents=True)
        key.write_text("00" * 32 + "\n")
        shutil.copytree(made / "blobs", target / "board" / "blobs")
        assert not (made / "log.db-wal").exists()
        shutil.copyfile(made / "log.db", target / "board" / "log.db")
    [keeper] = (target / "cold").glob("*/keeper")
    keeper.write_text("/srv/board")  # in place of this machine's folder
    text = json.dumps(read, indent=1, ensure_ascii=False)
    (target / "answers.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def _read_all(board):
    head = board.head()
    positions = [head * step // (PAST_READINGS + 1) for step in range(1, PAST_READINGS + 1)]
    tables = [each.name for each in board.tables()]
    tables += [f"{name}_history" for name in ("observations", "tasks", "state")]
    return {
        "status": read_status(board),
        "set_aside": board.status().set_aside,
        "records": read_records(board),
        "content": read_content(board),
        "tables": {name: read_table(board, name) for name in tables},
        "past": {
            position: {"status": read_status(past), "records": read_records(past)}
            for position in positions
            if (past := board.at(position))
        },
    }


if __name__ == "__main__":
    sys.tracebacklimit = 0  # a recorded failure would name this machine's folders
    [name] = sys.argv[1:]
    make(FOLDER / name)
