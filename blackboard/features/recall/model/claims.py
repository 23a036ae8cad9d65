"""Reading a plain English sentence as a claim that something has a value.

"The API listens on port 8000" has the words `api` and `port`, and the value 8000. Questions, talk
in the first or second person, and reports of what happened once make no claim.
"""

import re
from typing import NamedTuple

from blackboard.features.memory.model.search_terms import STOP_WORDS


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


MAX_CHARS, MAX_SENTENCE_WORDS = 600, 30
SETTINGS = _set("staging production prod dev development local sandbox qa canary")
_PERSONAL = _set("i me my mine you your yours he she his her")
_PAST = _set("was were took had did measured yesterday today")
_CHANGE = _set(
    """now moved changed switched bumped raised lowered increased decreased reduced upgraded
    downgraded updated update renamed migrated correction corrected actually instead anymore"""
)
_VERBS = _set(
    """is are = : use uses run runs listen listens take takes cost costs live lives expire expires
    equals defaults has have need needs require requires must can cannot does do support supports"""
)
_OF_MANY = _set("has have need needs require requires must can does do support supports")
"""What follows these verbs may be one of several things, all true."""
_VAGUE = (_VERBS - {"support", "supports"}) | _set(
    """set served serves sent stored written hosted kept located configured pinned running using
    listening currently still only about around approximately up down per each every behind"""
)
_FILLER = _VAGUE | _CHANGE | STOP_WORDS
_NEGATIONS = _set("not no never cannot")
_OPPOSITES = {
    **dict.fromkeys(("disabled", "off", "false"), "enabled"),
    **dict.fromkeys(("forbidden", "prohibited", "disallowed"), "allowed"),
    "optional": "required",
    "unsupported": "supported",
    "unavailable": "available",
}
_SYNONYMS = {
    **dict.fromkeys(("true", "yes"), "enabled"),
    **dict.fromkeys(("mandatory", "compulsory"), "required"),
    "permitted": "allowed",
    "prod": "production",
    "maximum": "max",
    "minimum": "min",
}
_ATTRIBUTES = _set(
    """branch owner owned lead maintainer maintained mode level engine database backend provider
    region format name named called flag bucket host default day manager framework language runner
    port version timeout limit"""
)
"""After one of these, any word may be a value."""
_UNITS = _set(
    """ms s sec second m min minute h hr hour d day week month year kb mb gb tb kib mib gib tib
    percent am pm"""
)
_NUMBERS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_SENTENCES = re.compile(r"(?<=[.!?;])\s+|\n")
_ASIDE = re.compile(
    r"\(.*?\)|,? (?:because|since|after|so|as of|instead of|rather than|due to|now that)\b.*"
    r"|, (?:not|and|but|which|up from|down from)\b.*|\bfrom \S+(?: \w+)? (?=to )"
    r"|^(?:correction|update|note|fyi)\b[:,]?",
    re.I,
)
_TOKENS = re.compile(r"\w+(?:(?:[-./@:]+|(?<=\d),(?=\d{3}))\w+)*%?|[=:]")
_NUMBER = re.compile(r"v?(\d[\d.:]*)([a-z%]*)")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|(?<!s)e?s|e)$")
_CANT, _NT = re.compile(r"\bcan['’]t"), re.compile(r"n['’]t\b")
_CHANGE_PHRASE = re.compile("no longer|(?:down|up) to")
_CODE = re.compile(r"[_./@\d]|\w-\w")


class Claim(NamedTuple):
    subject: frozenset[str]
    words: frozenset[str]
    """The stems of the words that say what it is about. They include the subject, and no value."""
    spellings: tuple[str, ...]
    """Those words as they were written."""
    numbers: frozenset[str]
    names: frozenset[str]
    negated: bool
    announces: bool
    """Whether it says that something has changed."""


def claims_in(text: str) -> list[Claim]:
    """The claims of a short text. A long text gives none, since its sentences need each other."""
    if len(text) > MAX_CHARS:
        return []
    sentences = _SENTENCES.split(text.strip())
    return [claim for each in sentences if (claim := _claim(each, len(sentences) == 1))]


def stem(word: str) -> str:
    return _ENDING.sub("", word) if word.isalpha() else word


def _claim(sentence: str, is_alone: bool) -> Claim | None:
    if "?" in sentence:
        return None
    sentence = _NT.sub(" not", _CANT.sub("cannot", sentence))
    every = {*_TOKENS.findall(sentence.lower())}
    if every & _PERSONAL:
        return None
    announces = bool(every & _CHANGE or _CHANGE_PHRASE.search(sentence))
    written = _TOKENS.findall(_ASIDE.sub(" ", sentence).replace("no longer", "not"))
    tokens = [each.lower() for each in written]
    if len(tokens) > MAX_SENTENCE_WORDS or (_PAST.intersection(tokens) and not announces):
        return None
    if (verb := _verb(tokens, announces)) is None:
        return None
    if tokens[verb] == ":" and not (is_alone or announces):
        return None  # among other sentences, it is a speaker's name or a field of a form
    if tokens[-1] in ("on", "no") and tokens[-2] in _VERBS | _CHANGE:
        tokens[-1] = "enabled" if tokens[-1] == "on" else "disabled"
    words: dict[str, str] = {}
    subject, numbers, names, negated = set(), set(), set(), False
    may_name, before = tokens[verb] not in _OF_MANY, ""
    for at, token in enumerate(tokens):
        is_unit = at > verb + 1 and _is_unit(token) and _number(tokens, at - 1)
        if token in _NEGATIONS or token in _OPPOSITES:
            negated = not negated
        if is_unit or token in _NEGATIONS or token in _FILLER:
            continue
        word = _OPPOSITES.get(token) or _SYNONYMS.get(token, token)
        is_name = written[at] != token or _CODE.search(token) or before in _ATTRIBUTES
        is_plain = word in SETTINGS or word in _ATTRIBUTES or word in _OPPOSITES.values()
        # In "we use Python 3.12", the name is the thing and the number is its value.
        is_plain |= not words and _number(tokens, min(at + 1, len(tokens) - 1)) is not None
        if at > verb and (number := _number(tokens, at)):
            numbers.add(number)
        elif at > verb and may_name and is_name and not is_plain:
            names.add(token)
        else:
            words[stem(word)] = token
            if at < verb:
                subject.add(stem(word))
            may_name &= at <= verb or word in _ATTRIBUTES
        before = token
    if tokens[0] in ("with", "after"):  # what comes first is a cause, and is no part of the subject
        subject &= {stem(tokens[verb - 1])}
    if not words:
        return None
    return Claim(
        frozenset(subject),
        frozenset(words),
        tuple(words.values()),
        frozenset(numbers),
        frozenset(names),
        negated,
        announces,
    )


def _verb(tokens: list[str], announces: bool) -> int | None:
    """The index of the word that separates the subject from what is said about it."""
    first = next((at for at, token in enumerate(tokens) if token not in _FILLER), len(tokens))
    first = -1 if tokens[:2] in (["we", "use"], ["we", "run"]) else first
    places = range(first + 1, len(tokens) - 1)
    for at in places:
        if tokens[at] in _VERBS and tokens[at + 1] not in _VERBS - {"do", "does", "have"}:
            return at
    for at in places:
        is_present = tokens[at].endswith("s") and not tokens[at].endswith("ss")
        if (announces and tokens[at] in ("to", "now")) or (is_present and _number(tokens, at + 1)):
            return at
    return None


def _number(tokens: list[str], at: int) -> str | None:
    """The number or version at this place, with its unit's initial, so that 30s is 30 seconds."""
    token, after = tokens[at].replace(",", ""), "".join(tokens[at + 1 : at + 2])
    unit = after if _is_unit(after) else ""
    if unit and token in _NUMBERS:
        token = str(_NUMBERS.index(token) + 1)
    if not (found := _NUMBER.fullmatch(token)):
        return None
    unit = found[2] or unit
    return found[1].removesuffix(".0") + ("ms" if unit == "ms" else unit[:1].replace("p", "%"))


def _is_unit(token: str) -> bool:
    return token in _UNITS or token.removesuffix("s") in _UNITS
