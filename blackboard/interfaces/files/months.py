"""Names of months, and of morning and afternoon, in languages other than English."""

import unicodedata
from collections.abc import Collection
from functools import cache, lru_cache

_JIRA_LANGUAGES = "cs da de es et fi fr hu is it ja ko nb nl pl pt ro ru sk sv th tr uk vi zh"
_OLD_SPELLINGS = {"de": {"mrz": 3}}  # as Java 8 wrote them
_SHORTEST = 3


def plain(word: str) -> str:
    """A word without case, dots or spaces."""
    return "".join(unicodedata.normalize("NFKC", word).casefold().replace(".", "").split())


def languages(words: Collection[str], *, jira_first: bool) -> list[str]:
    """The languages in which each of the words is a month.

    Loading every language takes seconds, so `jira_first` tries Jira's languages before the rest.
    """
    from babel.localedata import locale_identifiers

    def knowing(among: list[str]) -> list[str]:
        return [each for each in among if all(word in months(each) for word in words)]

    found = knowing(_JIRA_LANGUAGES.split()) if jira_first else []
    return found or knowing([each for each in locale_identifiers() if "_" not in each])


@cache
def months(language: str) -> dict[str, int]:
    """Each month's number by its names, and by any start of a name that no other month shares."""
    from babel.dates import get_month_names

    names = {
        plain(name): number
        for width in ("wide", "abbreviated")
        for context in ("format", "stand-alone")
        for number, name in get_month_names(width, context, language).items()
    }
    starts: dict[str, set[int]] = {}
    for name, number in names.items():
        for length in range(_SHORTEST, len(name)):
            starts.setdefault(name[:length], set()).add(number)
    clear = {start: min(numbers) for start, numbers in starts.items() if len(numbers) == 1}
    return clear | names | _OLD_SPELLINGS.get(language, {})


@lru_cache(maxsize=256)
def half_of_day(word: str) -> str | None:
    """Translate a word to "am" or "pm", if it means that in one of Jira's languages."""
    from babel.dates import get_period_names

    for language in _JIRA_LANGUAGES.split():
        for width in ("abbreviated", "wide"):
            names = get_period_names(width, "format", language)
            for half in ("am", "pm"):
                if plain(names.get(half, half)) == word:
                    return half
    return None
