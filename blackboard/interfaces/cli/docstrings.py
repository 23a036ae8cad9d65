"""The parts of a Google-style docstring that help is made from."""

import inspect
import re
from textwrap import dedent
from typing import NamedTuple

import click

_HEADING = re.compile(r"^(Args|Example|Examples|Returns|Raises|Yields):\n", re.MULTILINE)
_ARGUMENT = re.compile(r"^(\w+): ", re.MULTILINE)


class Docstring(NamedTuple):
    description: str
    arguments: dict[str, str]
    example: list[str]


def parse_docstring(text: str | None) -> Docstring:
    description, sections = _split(_HEADING, inspect.cleandoc(text or ""))
    _, arguments = _split(_ARGUMENT, dedent(sections.get("Args", "")))
    example = sections.get("Example") or sections.get("Examples", "")
    return Docstring(
        description.strip(),
        {name: " ".join(said.split()) for name, said in arguments.items()},
        dedent(example).strip().splitlines(),
    )


def write_example(formatter: click.HelpFormatter, lines: list[str]) -> None:
    if lines:
        with formatter.section("Example"):
            formatter.write("".join(f"  {line}\n" for line in lines))


def _split(heading: re.Pattern[str], text: str) -> tuple[str, dict[str, str]]:
    before, *parts = heading.split(text)
    return before, dict(zip(parts[::2], parts[1::2], strict=True))
