"""A user's regular expression, with the meaning that `re` gives it and a limit on its time.

`re` cannot be stopped. The `regex` library can, but it reads some patterns differently, such as
`a{e}`, `[[:alpha:]]` and `\\w`. So `re` parses the pattern and says which characters each part
matches, and `regex` gets a pattern in which all that is spelled out.
"""

import re
from functools import lru_cache
from importlib import import_module
from typing import Any

import regex

SPARE_SECONDS = 1.0
"""The time that one `Searcher` may spend in all, beyond what its texts' lengths explain."""
MAX_PARTS = 100_000
"""How large a pattern may be when its counted repeats are written out, as `regex` does."""

_SECONDS_PER_SEARCH = 0.0005
_SECONDS_PER_CHAR = 0.000_000_5
_ASCII = frozenset(map(chr, range(128)))
_parser: Any = import_module("re._parser")
_compiler: Any = import_module("re._compiler")
_NEVER = "(?!)"
_GREED = {"MAX_REPEAT": "", "MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}


class TooCostly(Exception):
    """A pattern needs more time or memory than it may have. The argument is the pattern."""


class Searcher:
    """Searches that share one allowance of time."""

    def __init__(self) -> None:
        self._spare = SPARE_SECONDS

    def search(self, pattern: str, text: str) -> bool:
        """Whether `re.search` would find the pattern in the text."""
        others = ""
        if not text.isascii():
            text = _simplified(pattern, text)
            others = "".join(sorted(set(text) - _ASCII))
        compiled = _compiled(pattern, others, 2 ** max(len(text).bit_length(), 10))
        usual = seconds = _SECONDS_PER_SEARCH + len(text) * _SECONDS_PER_CHAR
        while True:
            try:
                found = compiled.search(text, timeout=seconds, concurrent=seconds > usual)
            except TimeoutError:
                if self._spare <= 0:
                    raise TooCostly(pattern) from None
                seconds = min(seconds * 2, usual + self._spare)
                self._spare -= seconds - usual / 2
            except MemoryError:
                raise TooCostly(pattern) from None
            else:
                return found is not None


def _simplified(pattern: str, text: str) -> str:
    """The text, with one stand-in for all the characters that the pattern cannot tell apart."""
    if _outline(pattern).compares_text:
        return text
    return text.translate({ord(each): _stand_in(pattern, each) for each in set(text) - _ASCII})


@lru_cache(maxsize=2**16)
def _stand_in(pattern: str, character: str) -> str:
    outline = _outline(pattern)
    answers = tuple(bool(test.match(character)) for test in outline.tests.values())
    return outline.stand_ins.setdefault(answers, character)


@lru_cache(maxsize=1024)
def _outline(pattern: str) -> "_Translation":
    return _Translation(pattern, "", 0)


@lru_cache(maxsize=256)
def _compiled(pattern: str, others: str, longest: int) -> regex.Pattern[str]:
    translation = _Translation(pattern, others, longest)
    if translation.parts > MAX_PARTS:
        raise TooCostly(pattern)
    return regex.compile(translation.text, regex.VERSION0, cache_pattern=False)


class _Translation:
    """A pattern for `regex`, good for texts of ASCII and `others` that are at most `longest`."""

    def __init__(self, pattern: str, others: str, longest: int) -> None:
        re.compile(pattern)  # which refuses more than the parser does
        self._alphabet, self._longest = "".join(sorted(_ASCII)) + others, longest
        self._sets: dict[str, str] = {}
        self.tests: dict[str, re.Pattern[str]] = {}
        """Each part that matches one character."""
        self.stand_ins: dict[tuple[bool, ...], str] = {}
        self.compares_text = False
        """Whether it has a back-reference."""
        self.parts = 0
        tree = _parser.parse(pattern)
        self.text = self._sequence(tree, tree.state.flags)

    def _sequence(self, tree: Any, flags: int) -> str:
        self.parts += len(tree)
        return "".join([self._node(node, flags) for node in tree])

    def _node(self, node: Any, flags: int) -> str:
        match node[0].name, node[1]:
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN", _:
                return self._set(node, flags)
            case "AT", place:
                return self._place(place.name, flags)
            case "BRANCH", (_, branches):
                return f"(?:{'|'.join([self._sequence(each, flags) for each in branches])})"
            case "SUBPATTERN", (group, added, removed, body):
                inner = self._sequence(body, _compiler._combine_flags(flags, added, removed))
                return f"(?P<g{group}>{inner})" if group else f"(?:{inner})"
            case "ATOMIC_GROUP", body:
                return f"(?>{self._sequence(body, flags)})"
            case ("ASSERT" | "ASSERT_NOT") as kind, (direction, body):
                opening = "<" * (direction < 0) + ("=" if kind == "ASSERT" else "!")
                return f"(?{opening}{self._sequence(body, flags)})"
            case "GROUPREF", group:
                self.compares_text = True
                return f"(?{'i' * bool(flags & re.IGNORECASE)}:(?P=g{group}))"
            case "GROUPREF_EXISTS", (group, yes, no):
                return (
                    f"(?(g{group}){self._sequence(yes, flags)}|{self._sequence(no or (), flags)})"
                )
            case "FAILURE", _:
                return _NEVER
            case kind, (least, most, body) if kind in _GREED:
                return self._repeat(least, most, body, _GREED[kind], flags)
        raise re.error(f"{node[0].name} is not supported")

    def _repeat(self, least: int, most: int, body: Any, greed: str, flags: int) -> str:
        before = self.parts
        inner = self._sequence(body, flags)
        if least * body.getwidth()[0] > self._longest:
            return f"(?:{_NEVER}{inner})"
        self.parts += (self.parts - before) * least
        return f"(?:{inner}){{{least},{'' if most > 2**31 else most}}}{greed}"

    def _set(self, node: Any, flags: int) -> str:
        if (key := f"{node} {flags}") not in self._sets:
            state = _parser.State()
            state.flags = flags
            test = self.tests[key] = _compiler.compile(_parser.SubPattern(state, [node]))
            runs: list[list[int]] = []
            for code in map(ord, test.findall(self._alphabet)):
                if runs and runs[-1][1] == code - 1:
                    runs[-1][1] = code
                else:
                    runs.append([code, code])
            spelled = "".join(rf"\U{first:08x}-\U{last:08x}" for first, last in runs)
            self._sets[key] = f"[{spelled}]" if runs else _NEVER
        return self._sets[key]

    def _place(self, name: str, flags: int) -> str:
        lines = flags & re.MULTILINE
        match name:
            case "AT_BEGINNING" | "AT_BEGINNING_STRING":
                return r"(?m:^)" if lines and name == "AT_BEGINNING" else r"\A"
            case "AT_END":
                return "(?m:$)" if lines else "$"
            case "AT_END_STRING":
                return r"\Z"
        word = self._set(_parser.parse(r"\w")[0], flags & ~re.IGNORECASE)
        boundary = f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))"
        if name == "AT_BOUNDARY":
            return boundary
        # Python's versions differ on whether \B matches an empty text.
        return f"(?!{boundary})" if re.match(r"\B", "") else rf"(?!{boundary}|\A\Z)"
