"""Finding a team in the user's code, or reading one from TOML.

A file's keys are the keywords of `Team`, `team.agent`, `quotas.define` and `team.run`, which check
their values.
"""

import difflib
import importlib
import importlib.util
import inspect
import shutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from blackboard.common import textfiles
from blackboard.common.errors import Invalid, NotFound
from blackboard.features.agenda.model.quotas import QuotaTerms, check_limits
from blackboard.features.agenda.verbs.quotas import QuotaVerbs
from blackboard.kernel.model.quoting import quoted

from .budgets import Limits
from .programs import Program
from .team import Team

MAX_FILE_BYTES = 2**20
_FORM = "Write FILE.toml, MODULE:TEAM or FILE.py:TEAM, as in ops:team."
_AGENT_FORM = 'Give each agent a table such as [agents.triage], with command = ["./triage.sh"].'
_QUOTA_FORM = "Give each quota a table such as [quotas.model], with concurrency = 20."


def load(spec: str) -> tuple[Team, dict[str, Any]]:
    """The team that `blackboard run` was given, and any keywords for its `run`."""
    if not spec.lower().endswith(".toml"):
        return load_team(spec), {}
    path = Path(spec)
    settings = _read_toml(path)
    with _within(spec):
        _check_table(
            settings, ["agents", "quotas", "run", *inspect.signature(Team).parameters], _AGENT_FORM
        )
        agents, options = settings.pop("agents", None), settings.pop("run", {})
        if not (agents and isinstance(agents, dict)):
            raise Invalid("It has no [agents.NAME] table.", _AGENT_FORM)
        quotas = settings.pop("quotas", {})
        if not isinstance(quotas, dict):
            raise Invalid("`quotas` must hold tables.", _QUOTA_FORM)
        team = Team(**{"name": path.stem, **settings})
    for name, table in quotas.items():
        with _within(f"{spec}, quota {quoted(name)}"):
            _check_table(table, ["rate", "budget", "per", "concurrency"], _QUOTA_FORM)
            team._quotas.append(limits := QuotaVerbs.define.checked({"name": name, **table}))
            check_limits(QuotaTerms(**limits))
    for name, table in agents.items():
        with _within(f"{spec}, agent {quoted(name)}"):
            _add_agent(team, name, table, path.absolute().parent)
    with _within(f"{spec}, [run]"):
        _check_table(options, [*Limits.__annotations__], "Write [run].")
    return team, options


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
    """The file and line where the error arose, in the innermost module being imported."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
    return f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""


def _read_toml(path: Path) -> dict[str, Any]:
    form = 'Write `key = value`, with text between straight quotes, as in on = "incident.>".'
    return textfiles.parse_toml(textfiles.read(path, MAX_FILE_BYTES, _FORM), path, form)


def _add_agent(team: Team, name: str, table: Any, folder: Path) -> None:
    options = [key for key in inspect.signature(team.agent).parameters if key != "name"]
    _check_table(table, ["command", "stage", "quota", *options], _AGENT_FORM)
    command, stage = table.pop("command", None), table.pop("stage", False)
    words = command if isinstance(command, list) else []
    if not words or not all(isinstance(word, str) and "\0" not in word for word in words):
        raise Invalid(
            "`command` must be a list of strings.",
            'No shell reads it, so give each argument apart: command = ["python", "triage.py"].',
        )
    if not shutil.which(folder / words[0] if "/" in words[0] else words[0]):
        raise Invalid(
            f"There is no program {quoted(words[0])} that can be run.",
            f"Name one on PATH, or an executable file such as ./triage.sh in {folder}. "
            "Each argument is a string of its own.",
        )
    if not isinstance(stage, bool):
        raise Invalid("`stage` must be true or false.", "Write it without quotes.")
    if not isinstance(quota := table.pop("quota", None), str | None):
        raise Invalid("`quota` must be a quota's name.", 'Write it as quota = "model".')
    team.agent(name=name, **table)(Program(words, folder, stage=stage, quota=quota).handle)


def _check_table(table: Any, known: list[str], form: str) -> None:
    if not isinstance(table, dict):
        raise Invalid("It must be a table.", form)
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key.lower()[:100], known, 1)
            hint = f"Did you mean `{close[0]}`? " if close else ""
            raise Invalid(
                f"There is no key {quoted(key)}.", f"{hint}The keys are: {', '.join(known)}."
            )


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise Invalid(f"{place}: {error.message}", error.hint) from None
