"""Finding read models. One that fails to load is reported, and the others still work.

They come only from what the user has installed or named. Nothing in a board's own folder is loaded,
since opening a board that someone sent must never run their code.
"""

import os
import pkgutil
import re
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from importlib.metadata import entry_points
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, ModuleType

from blackboard.common.checkout import expand_home

from . import sqlfiles
from .definitions import Projection, SqlView, explained
from .tables import Table

FOLDERS = "BLACKBOARD_PROJECTIONS"
ENTRY_POINTS = "blackboard.projections"
_WORD = re.compile(r"\w+")


def words(sql: str) -> set[str]:
    """Every word of this SQL, since any may name a table. Extra words only cost time."""
    return set(_WORD.findall(sql.lower()))


class Registry:
    """The installed read models. If two share a name the first wins, and stock ones load first."""

    def __init__(self) -> None:
        self.projections: list[Projection] = []
        self.problems: dict[str, str] = {}
        self._owners: dict[str, Projection] = {}
        for entry in sorted(
            entry_points(group=ENTRY_POINTS), key=lambda each: (each.name != "stock", each.name)
        ):
            with self._noting(entry.name):
                self._collect(entry.load())
        for folder in dict.fromkeys(filter(None, os.environ.get(FOLDERS, "").split(os.pathsep))):
            with self._noting(folder):
                self._collect(_package(expand_home(folder).resolve()))

    @property
    def names(self) -> set[str]:
        return set(self._owners)

    def needed(self, mentioned: Iterable[str]) -> dict[Projection, set[str]]:
        """The read models that these words name or depend on, each with the SQL names to define."""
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
        if isinstance(found, Table):
            self._add(found._definition)
            return
        if not isinstance(found, ModuleType):
            raise TypeError("an entry point must name a package, a module or a Table")
        for value in list(vars(found).values()):
            if isinstance(value, Table):
                with self._noting(value._definition.name):
                    self._collect(value)
        folders = list(getattr(found, "__path__", ()))
        for module in pkgutil.iter_modules(folders):
            if not module.name.startswith("_"):
                with self._noting(module.name):
                    self._collect(import_module(f"{found.__name__}.{module.name}"))
        for path in sorted(path for each in folders for path in Path(each).glob("[!._]*")):
            if path.suffix.lower() == ".sql":
                with self._noting(sqlfiles.name_of(path)):
                    self._add(sqlfiles.projection(path))

    def _add(self, projection: Projection) -> None:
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
        except (Exception, SystemExit) as error:
            self.problems[name] = explained(error)


class _Uncached(SourceFileLoader):
    """Always compiles from source. Cached bytecode can miss a quick edit, and run the old code."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def _package(folder: Path) -> ModuleType:
    """Import a folder as a uniquely named package, so that its files shadow no other module."""
    if not folder.is_dir():
        raise NotADirectoryError(f"{FOLDERS} names {folder}, which is not a folder")
    entry = f"{folder}{os.sep}."  # the final dot keeps this apart from any entry of sys.path
    sys.path_importer_cache[entry] = FileFinder(entry, (_Uncached, [".py"]))
    spec = ModuleSpec(f"_blackboard_projections_{uuid.uuid4().hex}", None, is_package=True)
    spec.submodule_search_locations = [entry]
    return sys.modules.setdefault(spec.name, module_from_spec(spec))
