"""Matching the tools and paths in a lesson's scope to a tool call, on any host."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from .commands import Call, calls_in

_SHELL, _EDIT = "bash", "edit"
_SAME_TOOLS = {
    _SHELL: "shell run_shell_command exec_command local_shell shell_command run_terminal_cmd",
    _EDIT: "write multiedit apply_patch replace write_file edit_file strreplace",
    "read": "read_file read_many_files",
    "grep": "grep_search search_file_content",
    "webfetch": "web_fetch",
    "websearch": "web_search google_web_search",
}
_USUAL_NAME = {name: usual for usual, names in _SAME_TOOLS.items() for name in names.split()}
_NOT_PROGRAMS = frozenset({_EDIT, "read"})
_SEARCHERS = frozenset({"grep", "egrep", "rg", "ag", "sed", "awk", "jq"})
"""Programs whose first operand is a pattern or a script, and not a path."""
_WITH_SUBCOMMANDS = frozenset(
    {"npm", "pnpm", "yarn", "bun", "cargo", "go", "make", "just", "docker", "kubectl", "gh", "pip"}
)
"""Programs whose plain operands, as in `npm run build`, are not paths."""
_SHORT_FLAGS = re.compile(r"-[a-z]+")
_MESSAGE_FLAG = re.compile(r"-[a-z]?m|--message|--body|--title")


class ToolUse:
    """A call of a host's tool, and the programs that its command runs."""

    def __init__(self, tool: str | None, command: str | None) -> None:
        self._tool = _usual(tool) if tool else _SHELL if command else None
        self._calls = calls_in(command) if command and self._tool != _EDIT else ()
        self._by_program: dict[str, list[Call]] = {}
        for call in self._calls:
            if call.program not in _NOT_PROGRAMS:
                self._by_program.setdefault(call.program, []).append(call)

    def cues(self) -> list[str]:
        """The cues to look up. They include `tool_cue(tool)` whenever `is_of(tool)` is true."""
        found = [
            f"runs:{call.program} {word.casefold()}"
            for call in self._calls
            for word in call.operands[:1]
        ]
        found += [f"runs:{program}" for program in self._by_program]
        if self._tool:
            found += [f"tool:{self._tool}", f"runs:{self._tool}"]
        return list(dict.fromkeys(found))

    def is_of(self, tool: str) -> bool:
        """Whether the call matches `tool`: a host's tool, or a command such as "git push -f"."""
        if _usual(tool) == self._tool:
            return True
        wanted = _as_call(tool) if self._calls else None
        return wanted is not None and any(
            _covers(wanted, call) for call in self._by_program.get(wanted.program, ())
        )

    def paths(self) -> Iterator[str]:
        """The words of the command that may be paths, adjusted for any `cd` before them."""
        folder = ""
        for call in self._calls:
            for word in (*_path_words(call), *call.files):
                if word and "://" not in word and "\n" not in word:
                    yield posixpath.join(folder, word)
            if call.program in ("cd", "pushd") and call.operands:
                folder = posixpath.normpath(posixpath.join(folder, call.operands[0]))[-1000:]


def tool_cue(tool: str) -> str:
    """The cue for one of a lesson's `tools`, made of its program and its first operand."""
    call = _as_call(_usual(tool))
    return f"runs:{' '.join([call.program, *call.operands[:1]]) if call else _usual(tool)}"


def _usual(tool: str) -> str:
    return _USUAL_NAME.get(tool.casefold(), tool.casefold())


@lru_cache(maxsize=1024)
def _as_call(tool: str) -> Call | None:
    return next(iter(calls_in(tool.casefold())), None)


def _covers(wanted: Call, call: Call) -> bool:
    """Whether `call` has the same first operand as `wanted`, and all of its other arguments."""
    if len(wanted.words) < 2:
        return True
    first = [word.casefold() for word in call.operands[:1]]
    return (not wanted.operands or first == [wanted.operands[0]]) and (
        _parts(wanted.words[1:]) <= _parts(call.words[1:])
    )


def _parts(words: Sequence[str]) -> set[str]:
    """The words, with `-rf` as `-r` and `-f`, and `--force=yes` as `--force` too."""
    parts: set[str] = set()
    for word in map(str.casefold, words):
        if _SHORT_FLAGS.fullmatch(word):
            parts.update(f"-{letter}" for letter in word[1:])
        else:
            parts.update((word, word.partition("=")[0]))
    return parts


def _path_words(call: Call) -> Iterator[str]:
    if not call.words or call.runs_another or call.program in ("echo", "printf"):
        return
    if "/" in call.words[0]:
        yield call.words[0]
    has_script = call.program in _SEARCHERS and "-f" not in call.words
    skipped = (
        next(filter(None, call.operands), None) if has_script or call.program == "git" else None
    )
    for before, word in zip(call.words, call.words[1:], strict=False):
        if word == skipped:
            skipped = None
        elif not (call.program in ("git", "gh") and _MESSAGE_FLAG.fullmatch(before)):
            name, equals, value = word.partition("=")
            if equals and "/" not in name:
                yield "" if _MESSAGE_FLAG.fullmatch(name) else value
            elif not word.startswith("-") and (
                call.program not in _WITH_SUBCOMMANDS or "/" in word or "." in word
            ):
                yield word.partition("::")[0]
