"""Finding a team in the user's code."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from blackboard.model.errors import Invalid, NotFound

from .team import Team

_FORM = "Write MODULE:TEAM or FILE.py:TEAM, as in ops:team."


def load_team(spec: str) -> Team:
    """The team at `MODULE:TEAM` or `path/to/file.py:TEAM`. The working folder is importable."""
    where, _, name = spec.rpartition(":")
    if not where or not name.isidentifier():
        raise Invalid(f"{spec!r} does not name a team.", _FORM)
    _make_importable(Path.cwd())
    is_file = where.endswith(".py") or "/" in where
    if is_file and not Path(where).is_file():
        raise NotFound(f"There is no file {Path(where).absolute()}.", _FORM)
    if not is_file and not all(where.split(".")):
        raise Invalid(f"{where!r} cannot name a module.", _FORM)
    try:
        module = _from_file(Path(where).resolve()) if is_file else importlib.import_module(where)
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if not is_file and f"{where}.".startswith(f"{missing}."):
            raise NotFound(
                f"There is no module {where} in {Path.cwd()}, or installed.", _FORM
            ) from None
        raise Invalid(
            f"Importing {where} raised {type(error).__name__}{_line(error)}: {error}",
            "Correct that and run it again.",
        ) from error
    if isinstance(team := getattr(module, name, None), Team):
        return team
    teams = [each for each, value in vars(module).items() if isinstance(value, Team)]
    hint = f"Its teams are: {', '.join(teams)}." if teams else f'Add `{name} = Team("...")` to it.'
    if hasattr(module, name):
        raise Invalid(f"{spec} is a {type(team).__name__}, not a Team.", hint)
    raise NotFound(f"{where} has nothing called {name}.", hint)


def _from_file(path: Path) -> ModuleType:
    _make_importable(path.parent)
    name = f"_team_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("its name does not end in .py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()


def _line(error: Exception) -> str:
    """Where the innermost module that was being imported had got to."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
    return f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
