"""Whether a decision reopens another: by its topic, its choice and reason, or a rejected option.

Words are compared, with no model. Topics that differ in a name or a number, as billing.database and
search.database do, are separate questions, and may well have one answer.
"""

import re
from typing import NamedTuple

_Words = frozenset[str]
_READ_CHARS = 600


def _set(words: str) -> _Words:
    return frozenset(words.split())


_WORD = re.compile(r"\d+(?:\.\d+)+|[^\W_]+[+#]*")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_SPELLINGS = """db:database rdbms:database datastore:storage persistence:storage repo:repository
    config:configuration cfg:configuration auth:authentication authn:authentication env:environment
    authz:authorization pkg:package lib:library lang:language dep:dependency doc:documentation
    msg:message fmt:formatter formatting:formatter lint:linter linting:linter testing:test
    logging:log caching:cache deployment:deploy tooling:tool infra:infrastructure app:application
    postgresql:postgres pg:postgres mongo:mongodb k8s:kubernetes js:javascript ts:typescript
    py:python golang:go sqlite3:sqlite"""
_USUAL = dict(pair.split(":") for pair in _SPELLINGS.split())
_FILLER = _set(
    "a an the and or of to in on at by for with as is are be it its we our us that this so will"
    " should use using go keep switch adopt choose pick just all has have"
)
_EMPTY_ANSWERS = _set(
    "yes no true false off none nothing do default enable enabled disable disabled ok later skip"
    " approve approved reject rejected accept accepted deny allow never always not n wait manual"
    " now both either neither other custom own build buy status quo same change leave unchanged"
)
_WHOLE = _FILLER | _EMPTY_ANSWERS | {*_USUAL.values(), "https"}
"""Words in which a final s does not mark a plural."""
_GENERIC = _set("engine choice tool library framework system technology vendor provider project")
"""Words of a topic that do not say what it is about."""
_STORES = _set("database storage store")
_ASIDE = re.compile(r"[(:;]| [-–—] |\b(?:because|since)\b", re.IGNORECASE)
_TURNED_DOWN = re.compile(
    r"\b(?:instead|rather|over|not|no|never|without|from|drop|avoid|remove|replace|stop|don't)\b",
    re.IGNORECASE,
)


class Profile(NamedTuple):
    """The words of a decision."""

    topic: _Words
    subject: _Words
    """The topic's words that say what it is about."""
    component: _Words
    """The topic's words before its last dot, such as billing in billing.database."""
    aspect: _Words
    """The topic's words after its last dot."""
    numbers: _Words
    """The topic's words that hold a digit, such as 1742 in order.1742.refund."""
    choice: _Words
    picked: _Words
    """The choice without its asides or what it turns down: sqlite in "SQLite, not MongoDB"."""
    reason: _Words
    rejected: tuple[_Words, ...]

    @classmethod
    def of(cls, topic: str, choice: str, reason: str, rejected: list[str]) -> "Profile":
        named = _words(_HUMP.sub(" ", topic))
        subject = named - _GENERIC - ({"storage"} if "database" in named else set())
        if not topic.startswith("backend"):
            subject = subject - {"backend"} or subject
        component, _, last = _HUMP.sub(" ", topic).rpartition(".")
        return cls(
            named,
            subject,
            _words(component) - _STORES,
            frozenset("storage" if word in _STORES else word for word in _words(last) - _GENERIC),
            frozenset(word for word in named if any(map(str.isdigit, word))),
            _answer(choice),
            _answer(_TURNED_DOWN.split(_head(choice), maxsplit=1)[0]),
            _words(reason) - _FILLER,
            tuple(filter(None, (_answer(_head(option)) for option in rejected))),
        )

    def filed_under(self) -> set[str]:
        options = {f"rejected {min(option)}" for option in self.rejected}
        return {*self._keys(), *options}

    def sought_under(self) -> set[str]:
        """The keys to look up. Any decision that this may reopen is `filed_under` one of them."""
        return {*self._keys(), *(f"rejected {word}" for word in self.picked)}

    def _keys(self) -> list[str]:
        longest = sorted(self.choice, key=lambda word: (-len(word), word))[:4]
        return [f"topic {' '.join(sorted(self.subject or self.topic))}", *longest]


def picks_rejected(new: Profile, old: Profile) -> bool:
    return not (_are_numbered_apart(new, old) or _are_parallel(new, old)) and any(
        option <= new.picked and len(new.picked - option) <= 2 and not _keeps(new, old, option)
        for option in old.rejected
    )


def _keeps(new: Profile, old: Profile, option: _Words) -> bool:
    """Whether the option is only a part of the old choice, which the new one repeats."""
    return option < old.picked <= new.picked


def resembles(new: Profile, old: Profile) -> bool:
    if (new.subject or new.topic) == (old.subject or old.topic):
        return bool(new.topic)
    if _are_numbered_apart(new, old) or not _same_choice(new, old):
        return False
    ours, theirs = (each.subject - {"storage"} for each in (new, old))
    if new.topic & old.topic:
        if ours - theirs and theirs - ours:
            return False
        if not (ours and theirs):
            return True
    reasons = len(new.reason & old.reason)
    same_reason = reasons >= max(2, min(len(new.reason), len(old.reason)) / 2)
    return same_reason or len(new.choice & old.choice) >= 4


def _are_numbered_apart(new: Profile, old: Profile) -> bool:
    return bool(new.numbers and old.numbers) and new.numbers != old.numbers


def _are_parallel(new: Profile, old: Profile) -> bool:
    """Whether they ask the same of two components, as billing.database and search.database do."""
    apart = new.component - old.component and old.component - new.component
    return bool(apart and new.aspect) and new.aspect == old.aspect


def _same_choice(new: Profile, old: Profile) -> bool:
    less, more = sorted((new.picked, old.picked), key=len)
    if less and less <= more and len(more - less) <= 2:
        return True
    shared = len(new.choice & old.choice)
    return shared > 0 and shared >= len(new.choice | old.choice) / 2


def _head(text: str) -> str:
    """The text before its first aside, such as a bracket or "because"."""
    return _ASIDE.split(text[:_READ_CHARS], maxsplit=1)[0]


def _answer(text: str) -> _Words:
    """The words of a choice; none if it means nothing without its question, as "yes" or "30"."""
    words = _words(text) - _FILLER | ({"go"} if text.strip() == "Go" else set())
    is_amount = len(words) <= 2 and text.lstrip()[:1].isdigit()
    return frozenset() if is_amount or words <= _EMPTY_ANSWERS else words


def _words(text: str) -> _Words:
    return frozenset(map(_usual, _WORD.findall(text[:_READ_CHARS].casefold())))


def _usual(word: str) -> str:
    """The word in the singular, and in its usual spelling."""
    if word not in _USUAL and len(word) > 3 and word.endswith("s") and word not in _WHOLE:
        word = f"{word[:-3]}y" if word.endswith("ies") else word[:-1]
    return _USUAL.get(word, word)
