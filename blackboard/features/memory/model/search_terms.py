"""Splitting text into search terms, in the same way for stored text and for queries.

Case and accents are removed. An identifier, path or version gives one term for the whole and one
for each part. Scripts without spaces are cut into single characters and pairs. Terms hold no ASCII
punctuation, so none can act as FTS5 syntax; FTS5 then only splits at spaces and stems.
"""

import unicodedata
from collections.abc import Collection, Iterable
from itertools import chain

from blackboard.common.caching import regex

MAX_TERM_CHARS = 100
MAX_QUERY_TERMS = 64
MAX_IDENTIFIERS = 16
MAX_NAME_WORDS = 8
_SENTENCE_END = regex(r"[.!?\n。](?:\s|(?<![.!?]))")
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
)
_LETTER = f"[^\\s\\x00-\\x2f\\x3a-\\x40\\x5b-\\x60\\x7b-\\xbf\u2000-\u2bff\u3000-\u303f{_UNSPACED}]"
_PIECE = regex(f"{_LETTER}+(?:(?:[-_./\\\\@]+|::){_LETTER}+)*(?:\\+\\+|#)?|[{_UNSPACED}]+")
_IS_UNSPACED = regex(f"[{_UNSPACED}]")
_GAP = regex(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])")
_PARTS = regex(f"{_LETTER}+")
_HUMPS = regex(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_CODE_LIKE = regex(r"[_\\@:]|\w\w\.\w|/.*/|[a-z][A-Z]|[A-Za-z]-?\d|\d\.\d+\.\d")
_ACCENTS = regex("[\u0300-\u036f]")
_AROUND_WORDS = ".,;:!?'\"`*()[]"
_WIDENED = {code: code + 0xFEE0 for code in b"-_./\\@:+#"}
"""Maps an identifier's punctuation to full-width forms, at which FTS5 does not split."""
_COMMON = """
a about after all also am an and any are as at be because been before being but by can could d did
do does doing don for from had has have having he her here hers him his how i if in into is it its
just ll m me might my no nor not of on or our ours re s shall she should so some such t than that
the their theirs them then there these they this those to too us ve very was we were what when where
which while who whom whose why will with would you your yours
"""
STOP_WORDS = frozenset(_COMMON.split())


def terms(text: str) -> list[str]:
    found: list[str] = []
    for piece in _pieces(text):
        if piece.isascii() and _is_plain(piece):
            found.append(piece.lower())
        elif _IS_UNSPACED.match(piece):
            found += [*piece, *(piece[at : at + 2] for at in range(len(piece) - 1))]
        else:
            parts = [] if piece[-1] in "+#" else _PARTS.findall(piece)  # C++ is not C
            humps = [h for part in parts if part.isascii() for h in _HUMPS.findall(part) if h[1:]]
            whole = piece[:MAX_TERM_CHARS].translate(_WIDENED)
            found += dict.fromkeys(each.casefold() for each in (whole, *parts, *humps))
    return found


def is_identifier(term: str) -> bool:
    """Whether a term is a whole path, version or the like, and not just hyphenated words."""
    spelled = unicodedata.normalize("NFKC", term)
    return spelled != term and not spelled.replace("-", "").isalpha()


def identifiers(text: str) -> list[str]:
    """The first few paths, versions, codes and names from source code, as they are spelled."""
    likely = " ".join(word for word in text.split() if not (word.isalpha() and word.islower()))
    found = (p for p in _pieces(likely) if 4 <= len(p) <= MAX_TERM_CHARS and _CODE_LIKE.search(p))
    return list(dict.fromkeys(found))[:MAX_IDENTIFIERS]


def entity_key(name: str) -> str:
    """An entity's key: the same for spellings that differ only in case, accents or spacing."""
    return _joined(_words(name)) or name.strip()


def phrases(text: str) -> list[str]:
    """The key of every run of words in a query that could be an entity's name."""
    words = _words(text)[:MAX_QUERY_TERMS]
    runs = (words[at : at + n + 1] for at in range(len(words)) for n in range(MAX_NAME_WORDS))
    return list({_joined(run) for run in runs if not STOP_WORDS.issuperset(run)})


def _is_plain(word: str) -> bool:
    """Whether it is all letters, with no capital after the first."""
    return word.isalpha() and (word.islower() or word.istitle())


def _pieces(text: str) -> list[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return _PIECE.findall(text)


def _words(text: str) -> list[str]:
    pieces = _pieces(text.casefold())
    return [word for p in pieces for word in (p if _IS_UNSPACED.match(p) else [p])]


def _joined(words: list[str]) -> str:
    text = " ".join(words)
    return text if text.isascii() else _GAP.sub("", text)


class Lexicon(dict[str, str]):
    """A cache from a word to its terms, each followed by a space."""

    def __init__(self) -> None:
        self._identifiers: dict[str, list[str]] = {}
        self._has_none = self._identifiers.keys().isdisjoint

    def __missing__(self, word: str) -> str:
        bare = word.strip(_AROUND_WORDS)
        if bare.isascii() and len(bare) <= MAX_TERM_CHARS and (bare.isdigit() or _is_plain(bare)):
            found = f"{bare.lower()} "  # a short cut for most words
        else:
            found = "".join([f"{term} " for term in terms(word)])
            if codes := identifiers(word):
                self._identifiers[word] = codes
        self[word] = found
        return found

    def read(self, text: str) -> tuple[str, str, list[str]]:
        """Return the first sentence's terms, the other terms, and the identifiers.

        The first sentence is kept apart because it usually says what a note is about.
        """
        parts = _SENTENCE_END.split(text, 1)
        words, rest = parts[0].split(), ""
        headline = "".join(map(self.__getitem__, words))
        if len(parts) > 1:
            rest = "".join(map(self.__getitem__, later := parts[1].split()))
            words += later
        if self._has_none(words):
            return headline, rest, []
        codes = chain.from_iterable(filter(None, map(self._identifiers.get, words)))
        return headline, rest, list(dict.fromkeys(codes))[:MAX_IDENTIFIERS]


def distinctive(found: Iterable[str], also_common: Collection[str] = ()) -> list[str]:
    """A query's distinct terms, without the common ones unless nothing else is left."""
    every = list(dict.fromkeys(found))
    # A pair of characters says more than either, so single ones count only where there is no pair.
    pairs = "".join(term for term in every if len(term) == 2 and _IS_UNSPACED.match(term))
    every = [term for term in every if len(term) > 1 or term not in pairs]
    rare = [term for term in every if term not in STOP_WORDS] or every
    return ([term for term in rare if term not in also_common] or rare)[:MAX_QUERY_TERMS]
