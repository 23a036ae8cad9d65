"""`blackboard recall` and `blackboard embed`."""

import shlex
import shutil
import sys
import textwrap
from typing import Any

import click

from blackboard.common.extras import install_hint
from blackboard.interfaces.cli.command import CommandCall, Subcommand
from blackboard.interfaces.cli.output import Said, remark
from blackboard.interfaces.cli.progress import progress_bar
from blackboard.interfaces.cli.text import one_line
from blackboard.interfaces.cli.verbs import Signature

from .queries import embedders
from .verbs.recall import Hit, Hits, RecallVerbs

_RECALL = Signature(RecallVerbs.recall)
_INDENT = "    "
_MOST_LINES, _MOST_COLUMNS = 6, 100


def _recall(call: CommandCall, /, **given: Any) -> Hits | list[Hit] | None:
    hits = call.open().recall(**_RECALL.read(given))
    if call.json:
        return hits
    if not hits:
        remark("Nothing fits in --max-chars." if hits.total else hits._nothing(_as_flag))
    elif not sys.stdout.isatty():
        return hits.items
    else:
        click.echo("\n\n".join(map(_paragraph, hits)))
    return None


recall = _RECALL.command("recall", _recall)


def _as_flag(argument: str, value: str) -> str:
    return f"--{argument} {shlex.quote(value)}"


def _paragraph(hit: Hit) -> str:
    width = min(shutil.get_terminal_size().columns, _MOST_COLUMNS)

    def indented(text: str) -> str:
        return textwrap.fill(
            one_line(" ".join(text.split()))[: width * _MOST_LINES * 2],
            max(width, 20),
            initial_indent=_INDENT,
            subsequent_indent=_INDENT,
            max_lines=_MOST_LINES,
            placeholder=" …",
        )

    heading = click.style(one_line(hit._heading()), bold=True)
    score = click.style(indented(f"{hit.score:.2f} = {hit.why}"), dim=True)
    return f"{heading}\n{indented(hit.text)}\n{score}"


@click.command(
    cls=Subcommand, local=True, help=RecallVerbs.embed.function.__doc__, unused=("agent", "run")
)
def embed(call: CommandCall) -> Said:
    board = call.open()
    if not embedders.is_installed():
        remark(
            "Nothing was embedded, because the `semantic` extra is missing. Recall goes by words.\n"
            + install_hint("semantic")
        )
        return Said("", 0)
    with progress_bar("Loading the model", "Embedding") as progress:
        count = board.embed(progress=progress)
    made = f"Embedded {count:,} {'memory' if count == 1 else 'memories'}."
    return Said(made if count else "The vectors are up to date.", count)
