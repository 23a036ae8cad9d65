"""Times in the spellings that people and exports use.

Invariant: nothing is guessed. No part of a date comes from today's, and 01/02/2024 is read only
when an option or another cell of its column shows which number is the day.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, Literal

from . import months
from .cells import is_placeholder
from .problems import at_line, shown

DateOrder = Literal["day-first", "month-first"]
DATE_ORDERS: tuple[DateOrder, ...] = ("day-first", "month-first")

_MAX_CHARS = 100
_NOT_A_TIME = "is not a date or time such as 2024-03-01 or 2024-03-01T09:30:00Z"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?![.,])|$)")
_COUNT = re.compile(r"\d+(?:[.,]\d+)?")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/年]|\. ?)(\d\d?)(?:[-/月]|\. ?)(\d\d?)(?!\d)[.日]?")
_YEAR_LAST = re.compile(r"(?<![\d:.])(\d\d?)([-/ ]|\. ?)(\d\d?)\2(\d{4}|\d\d)(?![\d:])\.?")
_SELF_EVIDENT = re.compile(r"^\d{8}T|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.I)
_NAMED_MONTH = re.compile(
    r"(\d\d?)(?:(/)|-|\.? (?:de )?)(\d{0,2}[^\d/,:-]+?|(?<=/)[^\d/]+\d\d?(?=/))"
    r"(?(2)/|(?:-|,? (?:de )?))(\d{4}|\d\d)(?![\d:])"
)
_ENGLISH = re.compile(
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|(nov|dec)(ember)?"
)
_CLOCK_AND_WORD = re.compile(r"(\D*)(\d\d?:\d\d(?::\d\d)?)(\D*)")
_DOTTED_CLOCK = re.compile(r"^(\d\d?)[.h](\d\d)(?:\.(\d\d))?(?!\d)")
# In "GMT+2" people mean two hours ahead; dateutil would read two behind.
_ZONE_NOISE = re.compile(r"(?:GMT|UTC) ?(?=[+-]\d)|(?<=[+-]\d{4}) \(.*\)$")
_ZONE_HOURS = {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "EST": -5, "EDT": -4}
_ZONE_HOURS |= {"MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


class Dates:
    """Reads one column of times. `column` yields all its cells, to settle the order of dates."""

    def __init__(
        self, order: DateOrder | None, column: Callable[[], Iterable[tuple[int, Any]]]
    ) -> None:
        self._order, self._column = order, column
        self._languages: list[str] = []

    def read(self, cell: Any) -> datetime | None:
        text = str(cell).strip()
        if is_placeholder(text):
            return None
        if len(text) > _MAX_CHARS:
            raise ValueError(_NOT_A_TIME)
        if _COUNT.fullmatch(text):
            time = _counted(text)
        else:
            time = _spelled(text if _ISO.match(text) else self._year_first(text))
        return time if time.tzinfo else time.replace(tzinfo=UTC)

    def _year_first(self, text: str) -> str:
        """Respell a time as YYYY-MM-DD and a clock, unless dateutil cannot misread it as it is."""
        if match := _YEAR_FIRST.match(text):
            year, month, day = map(int, match.groups())
        elif match := _YEAR_LAST.search(text):
            month, day, year = int(match[1]), int(match[3]), _whole_year(match[4])
            if month != day and self._settled_order() == "day-first":
                month, day = day, month
        elif (match := _NAMED_MONTH.match(text)) and _foreign_month(text):
            year, month, day = _whole_year(match[4]), self._month(match), int(match[1])
        elif _SELF_EVIDENT.search(text):
            head, space, clock = text.partition(" ")
            return f"{head}{space}{_english_clock(clock)}" if "/" in head else text
        else:
            raise ValueError(_NOT_A_TIME)
        if month > 12:
            raise ValueError(f"has no month {month}; check the date, and --dates if it is given")
        clock = f"{text[: match.start()]} {text[match.end() :].removeprefix('T')}".strip(" ,")
        clock = _DOTTED_CLOCK.sub(lambda m: f"{m[1]}:{m[2]}:{m[3] or '00'}", clock)
        clock = _english_clock(clock)
        if clock.startswith(("+", "-", "Z", "UTC")) and " " not in clock:
            clock = f"00:00{clock}"  # a zone with no time of day
        return f"{year:04}-{month:02}-{day:02} {clock}".strip()

    def _month(self, date: re.Match[str]) -> int:
        """The month that a word names, in the languages that fit the whole column."""
        word, like_jira = months.plain(date[3]), bool(date[2])
        if not self._languages:
            words = {_foreign_month(str(cell).strip()) for _, cell in self._column()}
            self._languages = months.languages({word, *words} - {""}, jira_first=like_jira)
        among = self._languages = self._languages or months.languages([word], jira_first=like_jira)
        numbers = {months.months(each).get(word) for each in among}
        if not any(numbers):  # the column mixes languages
            among = months.languages([word], jira_first=like_jira)
            numbers = {months.months(each)[word] for each in among}
        if len(found := sorted(filter(None, numbers))) > 1:
            raise ValueError(
                f"is in month {found[0]} or {found[1]}, depending on the language; "
                "write dates as 2024-03-01"
            )
        if not found:
            raise ValueError(_NOT_A_TIME)
        return found[0]

    def _settled_order(self) -> DateOrder:
        self._order = self._order or _order_of(self._column())
        if not self._order:
            raise ValueError(
                "could be day-first or month-first, and no other date in the column settles it; "
                "say which with --dates day-first or --dates month-first"
            )
        return self._order


def _whole_year(digits: str) -> int:
    return int(digits) + (0 if len(digits) > 2 else 2000 if int(digits) < 69 else 1900)


def _foreign_month(text: str) -> str:
    """The name of the month in a date that starts with the day, unless that name is English."""
    match = _NAMED_MONTH.match(text[:_MAX_CHARS])
    word = months.plain(match[3]) if match else ""
    return "" if _ENGLISH.fullmatch(word) else word


def _english_clock(clock: str) -> str:
    """A time of day such as "9:15 p. m." or "午後 9:15", with am or pm in place of the word."""
    match = _CLOCK_AND_WORD.fullmatch(unicodedata.normalize("NFKC", clock))
    word = months.plain(match[1] + match[3]) if match else ""
    if not match or not word or word.upper() in (*_ZONE_HOURS, "Z", "UTC", "GMT"):
        return clock
    half = word if word in ("am", "pm") else months.half_of_day(word)
    return f"{match[2]} {half}" if half else clock


def _order_of(column: Iterable[tuple[int, Any]]) -> DateOrder | None:
    proof: dict[DateOrder, tuple[int, str]] = {}
    for line, cell in column:
        text = str(cell).strip()[:_MAX_CHARS]
        if _YEAR_FIRST.match(text) or not (match := _YEAR_LAST.search(text)):
            continue
        first, second = int(match[1]), int(match[3])
        if first <= 12 and second <= 12:
            continue
        if first > 12 and second > 12:
            raise at_line(line, f"{shown(text)} {_NOT_A_TIME}.")
        order: DateOrder = "day-first" if first > 12 else "month-first"
        proof.setdefault(order, (line, text))
        if len(proof) > 1:
            other, (other_line, other_text) = next(iter(proof.items()))
            raise at_line(
                line,
                f"{shown(text)} is {order}, but {shown(other_text)} on line {other_line} "
                f"is {other}.",
                "Write every date in the same order.",
            )
    return next(iter(proof), None)


def _counted(text: str) -> datetime:
    """A time written as a number. The count of its digits shows the unit."""
    count = float(text.replace(",", "."))
    match len(f"{count:.0f}"):
        case 5:
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(count * 86_400))
        case 8 | 14 if text.isdigit():
            return _spelled(f"{text[:4]}-{text[4:6]}-{text[6:8]} {text[8:]}".strip())
        case 9 | 10:
            return _UNIX_EPOCH + timedelta(seconds=count)
        case 13:
            return _UNIX_EPOCH + timedelta(milliseconds=count)
        case 16 | 19 if text.isdigit():
            return _UNIX_EPOCH + timedelta(microseconds=int(text[:16]))
    raise ValueError(_NOT_A_TIME)


def _spelled(text: str) -> datetime:
    if _ISO.match(text):
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    from dateutil.parser import ParserError, parse

    text = _ZONE_NOISE.sub(" ", text)
    try:
        # A part that the text leaves out shows up as a difference between two defaults.
        one, other = (
            parse(text, default=datetime(year, part, part, tzinfo=UTC), tzinfos=_zone)
            for year, part in ((2000, 1), (2004, 3))
        )
    except (ParserError, ArithmeticError) as error:
        raise ValueError(_NOT_A_TIME) from error
    if one != other:
        raise ValueError("lacks a year, a month or a day")
    return one


def _zone(name: str | None, offset: int | None) -> timezone:
    if offset is None and name:
        if name not in _ZONE_HOURS:
            raise ValueError(f"names the unclear zone {name}; write an offset such as +02:00")
        offset = _ZONE_HOURS[name] * 3600
    if abs(offset or 0) >= 86_400:
        raise ValueError(_NOT_A_TIME)
    return timezone(timedelta(seconds=offset or 0))
