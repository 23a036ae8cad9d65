"""`blackboard sql`. Rows are fetched in batches, so a large answer is never held whole."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from blackboard.common.errors import Invalid
from blackboard.common.textfiles import with_line_feeds
from blackboard.interfaces.results import jsonable, reply

from . import sql_output
from .command import CommandCall, Subcommand, stoppable
from .inputs import read_json, read_text
from .output import Said, remark
from .tables import print_table

_PATH = click.Path(path_type=Path, readable=False)


@click.command(cls=Subcommand)
@click.argument("query", required=False)
@click.option("--file", type=_PATH, metavar="FILE", help="Read the query from this file.")
@click.option("--params", metavar="JSON", help="Values for ? (an array) or $name (an object).")
@click.option("--limit", type=click.IntRange(0, 2**62), metavar="N", help="Default: all rows.")
@click.option(
    "--format",
    type=click.Choice(["table", *sql_output.FORMATS], case_sensitive=False),
    help="Default: what --output ends in, or else table.",
)
@click.option("--output", type=_PATH, metavar="FILE", help="Write the answer to this file.")
@click.option("--tables", is_flag=True, help="List tables and their meanings; QUERY may name one.")
@click.option("--catalog", is_flag=True, help="Update the file for DuckDB clients; print its path.")
@click.option(
    "--projections",
    type=click.Path(exists=True, file_okay=False),
    multiple=True,
    metavar="DIR",
    help="Load your read models from here, as well as from $BLACKBOARD_PROJECTIONS.",
)
def sql(
    call: CommandCall,
    query: str | None,
    file: Path | None,
    tables: bool,
    catalog: bool,
    projections: tuple[str, ...],
    **asked: Any,
) -> Said | None:
    """Ask a question in DuckDB's SQL, of the board now or as it once was.

    Args:
        query: A query over events, observations, decisions and the other tables; - for stdin.

    Example:
        blackboard sql "select topic, count(*) from observations group by 1" --at "2h ago"
        blackboard sql --file report.sql --output report.csv
        blackboard sql --tables decisions
    """
    if projections:
        call.refuse_if_thin("blackboard sql --projections")
    call.resources.enter_context(_loading(projections))
    if not (tables or catalog):
        _answer(call, query, file, **asked)
        return None
    if file or (catalog and (tables or query)) or any(v is not None for v in asked.values()):
        raise click.UsageError("--tables and --catalog run no query, and take none of its flags.")
    if tables:
        return _list(call, query)
    call.refuse_if_thin("blackboard sql --catalog")
    snapshot = call.open().snapshot()
    for name, why in snapshot.problems.items():
        remark(f"{name} was left out: {why}")
    return Said(snapshot.catalog, jsonable(snapshot))


def _answer(
    call: CommandCall,
    query: str | None,
    file: Path | None,
    params: str | None,
    limit: int | None,
    format: str | None,
    output: Path | None,
) -> None:
    output = None if output == Path("-") else output
    format = _format(format, output, as_json=call.json)
    values = None if params is None else read_json(params, "params")
    query = _query(query, file)
    with _ended_by_ctrl_c():
        result = call.open().sql(query, values)
    with stoppable(), _explained():
        sql_output.deliver(result, format, output, limit)


def _query(query: str | None, file: Path | None) -> str:
    from blackboard.analytics import sqlfiles

    if file and query is None:
        return _piped() if file == Path("-") else sqlfiles.read(file)
    if file or (query is None and (sys.stdin is None or sys.stdin.isatty())):
        raise click.UsageError("Give one query: as an argument, with --file, or on standard input.")
    if query and query.lower().endswith(".sql") and len(query.split()) == 1:
        raise click.UsageError(f"To run a file, write --file {query}.")
    return _piped() if query in (None, "-") else read_text(str(query))


def _piped() -> str:
    return with_line_feeds(read_text("-"))


def _format(format: str | None, output: Path | None, *, as_json: bool) -> str:
    if output:
        format = format or output.suffix.lower().removeprefix(".")
        if format not in sql_output.FORMATS:
            raise click.UsageError(
                "--output needs --format csv, json or parquet, or such an ending."
            )
    elif as_json and format not in (None, "json"):
        raise click.UsageError(f"--json and --format {format} both ask for standard output.")
    elif format == "parquet" and sys.stdout.isatty():
        raise click.UsageError("Parquet is not for a terminal. Add --output FILE.")
    return format or ("json" if as_json else "table")


def _list(call: CommandCall, name: str | None) -> Said | None:
    found = [each for each in call.open().tables() if name is None or name.lower() == each.name]
    if not found:
        raise Invalid(f"There is no table {name!r}.", "`blackboard sql --tables` lists them.")
    if call.json:
        return Said("", reply(found))
    rows = []
    for table in found:
        said = f"Broken: {table.problem}" if table.problem else table.description
        rows.append((table.name, "", "", said))
        rows += [(table.name, each.name, each.type, each.description) for each in table.columns]
    print_table(("table", "column", "type", "meaning"), rows, wrap=True)
    return None


@contextmanager
def _loading(folders: tuple[str, ...]) -> Iterator[None]:
    """Load projections from these folders too, for the length of the block."""
    from blackboard.analytics.registry import FOLDERS

    usual = os.environ.get(FOLDERS, "")
    os.environ[FOLDERS] = os.pathsep.join([*folders, usual])
    try:
        yield
    finally:
        os.environ[FOLDERS] = usual


@contextmanager
def _explained() -> Iterator[None]:
    """Report errors from fetching rows, which happens after `Board.sql` has returned."""
    import duckdb

    try:
        yield
    except (duckdb.Error, ValueError, RecursionError) as error:
        raise Invalid(f"The query failed: {error}", "Correct it and try again.") from None


@contextmanager
def _ended_by_ctrl_c() -> Iterator[None]:
    """Let Ctrl-C kill the process: DuckDB can ignore it for minutes, and a query writes nothing."""
    usual = signal.getsignal(signal.SIGINT)
    if usual is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
