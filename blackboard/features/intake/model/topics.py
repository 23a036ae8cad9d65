"""The words of a prompt that should load a rule, going by the rule's description."""

import re
from itertools import groupby, pairwise

from blackboard.features.lessons.model.drawers import phrase
from blackboard.features.memory.model.search_terms import STOP_WORDS

MAX_TOPICS = 24
_FILLERS = """
add adding always any applies apply best change changing code convention conventions create creating
edit editing file files follow following guide guidelines handling instructions make making modify
modifying must need needed never new practices project related rule rules standards update updating
use used user uses using whenever work working write writing
"""
_EMPTY_WORDS = STOP_WORDS | {*_FILLERS.split()}


def topics_of(description: str) -> list[str]:
    """Topics from a description: "When writing database migrations" gives "migration" and more.

    Filler words are dropped. Each run of the remaining words gives its adjacent pairs, such as
    "database migration", and its last word, each in the singular and the plural.
    """
    found: list[str] = []
    for clause in re.split(r"[,;:()/]|\.\s", description):
        for is_empty, run in groupby(phrase(clause).split(), _EMPTY_WORDS.__contains__):
            if not is_empty:
                words = list(run)
                found += [f"{a} {form}" for a, b in pairwise(words) for form in _forms(b)]
                found += _forms(words[-1])
    return [each for each in dict.fromkeys(found) if 2 < len(each) <= 60][:MAX_TOPICS]


def _forms(word: str) -> list[str]:
    """A word, and its singular or plural if English makes that in the usual way."""
    if not (word.isascii() and word.isalpha()) or word.endswith(("ss", "us", "ing", "ed")):
        return [word]
    if word.endswith("s"):
        return [word, re.sub(r"(?<=ss)es$|(?<=x)es$|s$", "", re.sub(r"ies$", "ys", word))]
    return [word, re.sub(r"(?<=[^aeiou])y$", "ie", word) + "s"]
