"""`blackboard observe`: the verb for one observation, and `--from` for a file of them."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from blackboard import Board, Conflict, Invalid
from blackboard.interfaces.cli.command import CommandCall
from blackboard.interfaces.cli.inputs import typed
from blackboard.interfaces.cli.output import Said, remark
from blackboard.interfaces.cli.verbs import Signature

if TYPE_CHECKING:
    from blackboard.interfaces.files.observation_file import ObservationFile

_SIGNATURE = Signature(Board.observe)
_LABELS = ("topic", "source")
"""Users find a load again by these, so they are told if the file overrides one."""
_FILE_FLAGS = {
    "from": ("FILE", "Store each row of a CSV, TSV, JSON or JSON Lines file, or of - for stdin."),
    "column": ("PARAM=COLUMN", "Read PARAM from this column, or from none if blank. Repeatable."),
    "topic": ("TOPIC", "The topic of rows that have none. The flags above fill gaps likewise."),
    "format": ("csv|tsv|json|jsonl", "Default: from the file's content and name."),
    "dates": ("day-first|month-first", "The order in dates such as 01/02/2024."),
    "encoding": ("NAME", "The file's encoding, such as cp1251, if it is not recognised."),
    "delimiter": ("CHAR", "What separates cells: one character, or tab."),
}


class _Line(dict[str, Any]):
    where: str


class _Lines:
    """The file's rows, each with its line number. The counts are set after the first pass."""

    def __init__(self, file: "ObservationFile", defaults: dict[str, Any]) -> None:
        self._file = file
        self._flags = {name: defaults[name] for name in _LABELS if defaults.get(name)}
        self.count: int | None = None
        self.overridden: Counter[str] = Counter()
        """For each flag, how many rows have a different value of their own."""

    def __iter__(self) -> Iterator[_Line]:
        count, overridden = 0, Counter[str]()
        for number, item in self._file:
            line = _Line(item)
            line.where = f"Line {number}"
            count += 1
            for name, value in self._flags.items():
                overridden[name] += item[name] != value
            yield line
        self.count, self.overridden = count, +overridden


def _observe(call: CommandCall, /, **given: Any) -> object:
    file = {flag: given.pop(f"file_{flag}") for flag in _FILE_FLAGS}
    if file["from"] is not None:
        if given["topic"] is not None:
            raise _misuse("With --from, the file gives the text, and --topic a missing topic.")
        return _load(call, file, _SIGNATURE.read(given | {"topic": file["topic"]}))
    if stray := [flag for flag, value in file.items() if value]:
        raise _misuse(f"--{stray[0]} goes with --from. For one observation, give TOPIC and TEXT.")
    if given["text"] is None:
        raise _misuse("Give TOPIC and TEXT, or a file with --from.")
    arguments = _SIGNATURE.read(given)
    return call.open().observe(**arguments)


def _load(call: CommandCall, flags: dict[str, Any], defaults: dict[str, Any]) -> Said:
    from blackboard.interfaces.cli.progress import progress_bar
    from blackboard.interfaces.files.observation_file import ObservationFile

    key = defaults.pop("idempotency_key", None)
    columns = _columns(flags["column"])
    options = {name: flags[name] for name in ("format", "dates", "encoding", "delimiter")}
    board = call.open()
    with ObservationFile(flags["from"], columns=columns, defaults=defaults, **options) as file:
        lines = _Lines(file, defaults)
        earlier = _chunks_stored(board, key) if key else 0
        totals = [0]  # the rows stored after no chunks, after one, and so on
        try:
            with progress_bar("Checking", "Storing") as show:

                def advance(stored: int) -> None:
                    totals.append(stored)
                    show(stored, lines.count)

                count = board.observe_many(lines, idempotency_key=key, progress=advance)
        except Conflict as error:
            name = "standard input" if flags["from"] == "-" else flags["from"]
            error.message = f"Cannot load {name}. {error.message}"
            raise
        except KeyboardInterrupt:
            again = " Run the same command again to store the rest." if key else ""
            remark(f"Stopped with at least the first {totals[-1]:,} rows stored.{again}")
            raise
    for name, rows in lines.overridden.items():
        remark(
            f"The file's own {name} was used in place of --{name}, for {rows:,} of {count:,} rows. "
            f"To use the flag for every row, load the file with --column {name}= as well."
        )
    return Said(_outcome(count, totals[: earlier + 1][-1]), {"stored": count})


def _chunks_stored(board: Board, key: str) -> int:
    from .loads import stored_chunks

    try:
        return stored_chunks(board, key)
    except Invalid:  # an older server lacks this call, but can still take the load
        return 0


def _outcome(count: int, already: int) -> str:
    new = count - already
    stored = f"Stored {new:,} observation{'' if new == 1 else 's'}."
    if not already:
        return stored
    rows = "1 row was" if already == 1 else f"{already:,} rows were"
    return f"{stored if new else 'Nothing new.'} {rows} already stored."


def _columns(pairs: tuple[str, ...]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for pair in pairs:
        parameter, sign, column = typed(pair).partition("=")
        if not sign:
            raise _misuse(f"--column takes PARAM=COLUMN, as in text=Summary; {pair!r} is not.")
        if columns.setdefault(parameter, column) != column:
            raise _misuse(f"--column gives {parameter!r} two columns.")
    return columns


def _misuse(message: str) -> click.UsageError:
    return click.UsageError(message, click.get_current_context())


observe = _SIGNATURE.command(
    "observe",
    _observe,
    *(
        click.Option([f"--{flag}", f"file_{flag}"], metavar=var, help=help, multiple="=" in var)
        for flag, (var, help) in _FILE_FLAGS.items()
    ),
)
for _parameter in observe.params:
    _parameter.required = False  # with --from, the file gives them
observe.doc.example.append("blackboard observe --from findings.csv --idempotency-key findings-1")
