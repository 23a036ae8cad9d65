"""Finding read models. One that cannot be loaded is noted, and harms no other."""

import pkgutil
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import entry_points
from itertools import takewhile
from pathlib import Path
from types import ModuleType

from .definitions import Projection, SqlView, Table

ENTRY_POINTS = "blackboard.projections"
_WORD = re.compile(r"\w+")


def words(sql: str) -> set[str]:
    """All that might be a name in this SQL. Too many only cost time; too few would fail it."""
    return set(_WORD.findall(sql.lower()))


class Registry:
    """The installed read models. Of two with one name the first stays, and stock ones are first."""

    def __init__(self) -> None:
        self.projections: list[Projection] = []
        self.problems: dict[str, str] = {}
        self._owners: dict[str, Projection] = {}
        for entry in sorted(
            entry_points(group=ENTRY_POINTS), key=lambda each: (each.name != "stock", each.name)
        ):
            with self._noting(entry.name):
                self._collect(entry.load())

    @property
    def names(self) -> set[str]:
        return set(self._owners)

    def needed(self, mentioned: Iterable[str]) -> dict[Projection, set[str]]:
        """The read models behind these words and beneath those, each with the names it needs."""
        found: dict[Projection, set[str]] = {}
        pending = list(mentioned)
        while pending:
            name = pending.pop()
            if (owner := self._owners.get(name)) is None or name in found.get(owner, ()):
                continue
            found.setdefault(owner, set()).add(name)
            if isinstance(owner, SqlView):
                beneath = words(owner.query)
                pending += beneath if name == owner.name else [f"{each}_at" for each in beneath]
                pending.append(owner.name)
        return {each: found[each] for each in self.projections if each in found}

    def _collect(self, found: object) -> None:
        if not isinstance(found, ModuleType):
            self._add(found)
            return
        for value in list(vars(found).values()):
            if isinstance(value, Table | SqlView):
                with self._noting(value.name):
                    self._add(value)
        folders = list(getattr(found, "__path__", ()))
        for module in pkgutil.iter_modules(folders):
            with self._noting(module.name):
                self._collect(import_module(f"{found.__name__}.{module.name}"))
        for path in sorted(path for folder in folders for path in Path(folder).glob("*.sql")):
            with self._noting(path.stem):
                self._add(_read_view(path))

    def _add(self, projection: object) -> None:
        if not isinstance(projection, Table | SqlView):
            raise TypeError("an entry point must name a package, a module, a Table or an SqlView")
        if projection in self.projections:
            return
        if taken := self.names.intersection(projection.names):
            raise ValueError(f"another read model is already named {min(taken)}")
        self.projections.append(projection)
        self._owners |= dict.fromkeys(projection.names, projection)

    @contextmanager
    def _noting(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.problems[name] = f"{type(error).__name__}: {error}"


def _read_view(path: Path) -> SqlView:
    """The file's name names the view, and its opening comment describes it."""
    query = path.read_text("utf-8-sig").strip()
    comment = takewhile(lambda line: line.startswith("--"), query.splitlines())
    return SqlView(path.stem, " ".join(line.lstrip("- ") for line in comment), query)
