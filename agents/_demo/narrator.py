"""The demo's voice. Whatever came from the board is printed as text, never as markup."""

from collections.abc import Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

_MOST_COLUMNS = 100
_COLOURS = {
    "pager": "red",
    "triage": "yellow",
    "auditor": "cyan",
    "analyst": "blue",
    "commander": "magenta",
    "breaker": "red",
}


class Narrator:
    def __init__(self, *, aloud: bool) -> None:
        self._console = Console(highlight=False)
        self._aloud = aloud
        self._console.width = min(self._console.width, _MOST_COLUMNS)
        self._scenes = 0

    def headline(self, text: str, style: str = "bold") -> None:
        self._print(Text(f"\n{text}", style), indent=0)

    def scene(self, title: str, lesson: str) -> None:
        self._scenes += 1
        self.headline(f"{self._scenes}. {title}")
        self._print(Text(f"{lesson}\n", "dim"))

    def say(self, text: str, style: str = "", indent: int = 3) -> None:
        self._print(Text(text, style), indent)

    def line(self, role: str, text: str, note: str = "", *, strong: bool = False) -> None:
        grid = Table.grid(padding=(0, 1))
        grid.add_column(width=10)
        said = Text(text, "bold" if strong else "")
        grid.add_row(Text(role, f"bold {_COLOURS.get(role, 'green')}"), said)
        if note:
            grid.add_row("", Text(note, "dim"))
        self._print(grid)

    def table(self, names: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        table = Table(*names, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in rows:
            table.add_row(*(Text(str(cell)) for cell in row))
        self._print(table, indent=5)

    def _print(self, what: RenderableType, indent: int = 3) -> None:
        if not self._aloud:
            return
        with self._console.capture() as captured:
            self._console.print(Padding(what, (0, 0, 0, indent), expand=False))
        print("\n".join(map(str.rstrip, captured.get().splitlines())), flush=True)
