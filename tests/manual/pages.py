"""The manual's pages, as the examples in them. README.md here gives the conventions."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {
    str(page.relative_to(ROOT)): page
    for page in [
        ROOT / "README.md",
        *sorted((ROOT / "docs").rglob("*.md")),
        ROOT / "examples/bookmarks/README.md",
    ]
}

_BLOCK = re.compile(
    r"^<!-- setup\n(?P<setup>.*?)^-->"
    r"|(?:^<!-- (?:file: (?P<file>\S+)|not run: (?P<excuse>[^\n]+)) -->\n+)?"
    r"^```(?P<language>\w*)\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?",
    re.S | re.M,
)
_COMMAND = re.compile(r"^\$ ((?:[^\n]*\\\n)*[^\n]*\n)(.*?)(?=^\$ |\Z)", re.S | re.M)


@dataclass(frozen=True)
class Example:
    line: int
    language: str
    code: str
    output: str | None = None
    """What the page says that it prints, if it says."""
    file: str | None = None
    """The name to save it under, in place of running it."""
    excuse: str | None = None
    """Why it cannot be run."""


def examples(page):
    text = page.read_text(encoding="utf-8")
    for block in _BLOCK.finditer(text):
        line = text.count("\n", 0, block.start()) + 1
        if block["setup"]:
            yield Example(line, "sh", block["setup"])
        elif block["language"] == "console":
            assert block["code"].startswith("$ "), f"{page}:{line} does not begin with a command"
            for code, output in _COMMAND.findall(block["code"]):
                yield Example(line, "sh", code, output, excuse=block["excuse"])
        elif block["language"]:
            yield Example(line, *block.group("language", "code", "output", "file", "excuse"))
