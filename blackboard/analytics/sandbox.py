"""Running untrusted SQL, which may read the board and nothing else on this machine.

Each query runs in its own process, which is killed when its time is up. Interrupting DuckDB is not
enough, since it can ignore an interrupt for minutes.
"""

import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from threading import BoundedSemaphore
from typing import Any, NamedTuple

from blackboard.common.errors import Invalid, Unavailable

from .projector import SETTINGS
from .results import QueryResult
from .statements import Params

MEMORY_BYTES = 512 * 2**20
ANSWER_BYTES = 4 * 2**20
AT_ONCE = 4
PATIENCE_SECONDS = 60
"""How long a query waits for its turn."""
_TURNS = BoundedSemaphore(AT_ONCE)
_PROGRAM = Path(__file__).with_name("sandbox_process.py")
_SMALLER = "Filter earlier, or join fewer rows."

Setup = list[tuple[str, list[str]]]
"""The statements that define the tables in the child process, each with its parameters."""


class Request(NamedTuple):
    query: str
    params: Params
    max_rows: int
    seconds: float
    max_bytes: int = ANSWER_BYTES
    typed: bool = False
    """Tag each cell whose type JSON lacks with that type, and put the columns' types in row 0."""


def run(
    request: Request, setup: Setup, folder: Path, files: Iterable[Path], names: Iterable[str]
) -> QueryResult:
    """Run a query over `files` and the segments in `folder`. `setup` defines the tables `names`."""
    job = {
        **request._asdict(),
        "setup": setup,
        "folder": str(folder),
        "files": [*map(str, files)],
        "macros": list(names),
        "settings": SETTINGS,
        "memory_bytes": MEMORY_BYTES,
    }
    if not _TURNS.acquire(timeout=PATIENCE_SECONDS):
        raise Unavailable("Too many queries are running.", "Try again shortly.")
    try:
        answer = _in_child(job, request.seconds)
    finally:
        _TURNS.release()
    if "refused" in answer:
        raise Invalid(answer["refused"], "Give one SELECT over the board's own tables.")
    return QueryResult(**answer)


def _in_child(job: dict[str, Any], seconds: float) -> Any:
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-B", str(_PROGRAM)],
            input=json.dumps(job).encode(),
            capture_output=True,
            timeout=seconds,
            env={"PYTHONPATH": ":".join(filter(None, sys.path))},
        )
    except subprocess.TimeoutExpired:
        raise Invalid(f"The query was stopped after {seconds:g} seconds.", _SMALLER) from None
    except OSError as error:
        raise Unavailable(f"Cannot start the query: {error}.", "Try again shortly.") from error
    if child.returncode:
        raise Invalid(
            f"The query's process ended with status {child.returncode}, perhaps out of memory.",
            _SMALLER,
        )
    return json.loads(child.stdout)
