"""Reading a shell command for the programs that it runs.

Nothing is expanded or run. The reading takes time in proportion to the command's length, and a
command that is not well formed is read as far as it makes sense.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from blackboard.common.caching import regex

_MAX_NESTING = 8
_MAX_WRAPPING = 20

# shlex cannot do this: it forgets what was quoted, so `echo ";" psql` would run psql, and it knows
# nothing of here-documents or of `$(...)` inside double quotes.
_TOKEN = regex(
    r"""(?:[ \t\r]|\\\r?\n)+|\#[^\n]*
    |(?<!<)<<(?!<)-?[ \t]*\\?["']?(?P<until>[\w.-]++)(?!["']?[ \t]*\)\))["']?
    |(?P<redirect>\d{0,2}(?:<<<|&?>>?[&|]?|<[&>]?)(?!\())
    |(?P<end>\$\(|[<>]\(|[;&|()`\n])
    |(?P<word>(?:[^\s;&|()<>`'"\\$]+|\$(?!\()|\\.|'[^']*'?|"(?:[^"\\]+|\\.)*+"?)++)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = regex(r"""'([^']*)'?|"((?:[^"\\]+|\\.)*+)"?|\\([^\w.])""", re.DOTALL)
_SUBSTITUTED = regex(r"(?<!\\)(?:\$\(([^)]*)|`([^`]*)`?)")
_MESSAGE = regex(r"""\$\([ \t]*cat[ \t]*<<-?[ \t]*(["']?)([\w.-]++)\1[ \t\r]*\n""")
_ASSIGNMENT = regex(r"[A-Za-z_]\w*\+?=")
_KEYWORDS = frozenset({"!", "{", "}", "if", "then", "elif", "else", "while", "until", "do"})
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh", "fish", "su", "pwsh", "powershell"})
_SCRIPT_FLAG = regex(r"-[a-z]*c|--?[Cc]ommand")
_VERSIONED = regex(r"(python|pip)[\d.]+")

VIEWERS = frozenset(
    {"ack", "ag", "awk", "bat", "cat", "cd", "column", "cut", "diff", "echo", "egrep", "export"}
    | {"fd", "find", "grep", "head", "journalctl", "jq", "less", "ls", "more", "nl", "printf"}
    | {"pwd", "rg", "sed", "sort", "tac", "tail", "tr", "tree", "true", "uniq", "wc"}
)
"""Programs that mostly show what is already there."""

_OPTIONS_WITH_VALUES = {
    "sudo": "-u -g -h -p -C -D -R -T -U --user --group",
    "doas": "-u",
    "env": "-u -C --unset --chdir",
    "nice": "-n",
    "timeout": "-s -k --signal --kill-after",
    "xargs": "-I -n -P -L -d -a -s -E",
    "watch": "-n",
    "ssh": "-p -i -o -l -F -J -L -R",
    "python": "-W -X",
    "git": "-C -c --git-dir --work-tree",
    "make": "-C -f",
    "npx": "-p --package",
    "npm": "-w --workspace --prefix",
    "pnpm": "-C -F --dir --filter",
    "yarn": "--cwd",
    "uv": "-p --python --with --project --directory --group --extra --package --env-file",
    "uvx": "-p --python --with --from",
    "conda": "-n -p --name --prefix",
    "kubectl": "-n -c --namespace --context --container",
    "docker": "-e -u -w -v -p -f -H --env --user --workdir --volume --name --network --file",
}
"""Each program's options that take a value, which must not be mistaken for what it runs."""
_RUNNERS = {
    **dict.fromkeys(("sudo", "doas", "env", "nice", "nohup", "time", "exec", "command"), 0),
    **dict.fromkeys(("xargs", "watch", "stdbuf", "npx", "bunx", "uvx", "yarn", "pnpm"), 0),
    **dict.fromkeys(("uv run", "poetry run", "pipenv run", "pdm run", "hatch run", "pipx run"), 0),
    **dict.fromkeys(("conda run", "bundle exec", "npm exec", "pnpm exec", "pnpm dlx"), 0),
    **dict.fromkeys(("yarn run", "yarn dlx", "yarn exec", "uv tool run"), 0),
    **dict.fromkeys(("timeout", "ssh", "docker exec", "docker run", "kubectl exec"), 1),
    **dict.fromkeys(("docker compose exec", "docker compose run"), 1),
}
"""Programs that run another, and how many operands come before its name."""


class Call(NamedTuple):
    """One program that a command runs."""

    program: str
    """Its name, without its folder."""
    words: Sequence[str]
    """The program as it was written, and its arguments."""
    operands: Sequence[str]
    """The arguments that are not options."""
    files: Sequence[str] = ()
    """Where its input and output are redirected."""
    runs_another: bool = False


@lru_cache(maxsize=4)
def calls_in(command: str) -> Sequence[Call]:
    """Every program that the command runs: `sudo psql` runs both sudo and psql."""
    return tuple(_calls(_without_messages(command), _MAX_NESTING))


def gist_of(command: str) -> frozenset[tuple[str, ...]]:
    """The calls that do a command's work: `cd app && uv run pytest | tail` is just `pytest`."""
    calls = [call for call in calls_in(command) if call.words and not call.runs_another]
    working = [call for call in calls if call.program not in {*VIEWERS, "tee"}]
    working = working or [call for call in calls if call.program != "cd"] or calls
    return frozenset(tuple(call.words) for call in working)


def _program_name(word: str) -> str:
    name = word.replace("\\", "/").rpartition("/")[2].casefold().removesuffix(".exe")
    name = name.partition("@")[0] or name
    return versioned[1] if (versioned := _VERSIONED.fullmatch(name)) else name


def _without_messages(script: str) -> str:
    """Drop the text inside `"$(cat <<EOF ...)"`. A quote in it would end the outer quotes."""
    kept, at = [], 0
    while found := _MESSAGE.search(script, at):
        kept.append(f"{script[at : found.start()]}$(cat")
        at = _after_line(script, found[2], found.end())
    return "".join([*kept, script[at:]])


def _calls(script: str, depth: int) -> Iterator[Call]:
    words: list[str] = []
    files: list[str] = []
    documents = deque[tuple[str, bool]]()
    seen: set[tuple[tuple[str, ...], ...]] = set()
    at, redirected = 0, False
    script += "\n"
    while depth and (token := _TOKEN.search(script, at)):
        at = token.end()
        if word := token["word"]:
            (files if redirected else words).append(_QUOTED.sub(_unquoted, word))
            redirected = False
            for part in _QUOTED.finditer(word) if '"' in word else ():
                for inner in _SUBSTITUTED.finditer(part[2] or ""):
                    yield from _calls(inner[1] or inner[2] or "", depth - 1)
        elif token["redirect"]:
            redirected = True
        elif token["until"]:
            # Only a line's first here-document is checked, so that the cost stays linear.
            first = not documents
            documents.append((token["until"], first and _reads_a_script(words, depth)))
        elif token["end"]:
            if (call := (tuple(words), tuple(files))) not in seen:
                if words[:1] == ["cd"]:  # the same words now name other paths
                    seen.clear()
                seen.add(call)
                yield from _unwrapped(words, files, depth)
            words, files, redirected = [], [], False
            while token["end"] == "\n" and documents:
                until, is_script = documents.popleft()
                start, at = at, _after_line(script, until, at)
                if is_script:
                    yield from _calls(script[start:at].rstrip().removesuffix(until), depth - 1)
    yield from _unwrapped(words, files, depth)


def _reads_a_script(words: Sequence[str], depth: int) -> bool:
    """Whether these words start a shell, as `sudo bash` does. Its input is then a script."""
    calls = list(_unwrapped(words[:_MAX_WRAPPING], (), depth))
    return bool(calls) and calls[-1].program in {*_SHELLS, "ssh"}


def _after_line(script: str, wanted: str, at: int) -> int:
    """The offset after the next line that holds only `wanted`, or else after the last newline."""
    while (end := script.find("\n", at)) >= 0:
        line, at = script[at:end], end + 1
        if line.strip() == wanted:
            break
    return at


def _unquoted(part: re.Match[str]) -> str:
    return part[1] or part[3] or re.sub(r'\\(["\\$`])', r"\1", part[2] or "")


def _unwrapped(words: Sequence[str], files: Sequence[str], depth: int) -> Iterator[Call]:
    """The call that these words make, followed by the calls of any program that it runs."""
    first = next(
        (at for at, word in enumerate(words) if not (word in _KEYWORDS or _ASSIGNMENT.match(word))),
        len(words),
    )
    words = words[first:]
    if not depth or not (words or files):
        return
    program = _program_name(words[0]) if words else ""
    valued = _OPTIONS_WITH_VALUES.get(program, "").split()
    places = [
        at
        for at in range(1, len(words))
        if not words[at].startswith("-") and words[at - 1] not in valued
    ]
    inner = list(_run_by(program, words, places, depth - 1))
    yield Call(program, words, [words[at] for at in places], files, bool(inner))
    yield from inner


def _run_by(program: str, words: Sequence[str], places: list[int], depth: int) -> Iterator[Call]:
    """The calls that a wrapper such as `sudo` makes. `places` are the indexes of its operands."""
    if program in _SHELLS:
        scripts = [at for at in places if _SCRIPT_FLAG.fullmatch(words[at - 1])]
        return _calls(words[scripts[0]], depth) if scripts else iter(())
    if program == "eval":
        return _calls(" ".join(words[1:]), depth)
    start = len(words)
    if program in ("python", "py", "coverage"):
        start = next(
            (at for at in places[: 1 + (program == "coverage")] if words[at - 1] == "-m"), start
        )
    elif program == "find":
        start = next((at for at in places if words[at - 1] in ("-exec", "-execdir")), start)
    elif program != "command" or not {"-v", "-V"} & {*words[1:2]}:
        for count in (2, 1, 0):
            before = _RUNNERS.get(" ".join([program, *(words[at] for at in places[:count])]))
            if before is not None and count + before < len(places):
                start = places[count + before]
                break
    if program in ("ssh", "watch"):
        return _calls(" ".join(words[start:]), depth)
    return _unwrapped(words[start:], (), depth)
