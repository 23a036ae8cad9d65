"""Times and durations as people write them, and as the log counts them."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Literal

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
MAX_DURATION = timedelta(days=36_500)
POSITION_LIMIT = 2**62
_LEAST_UNIX_TIME = 10**9
"""A number of seconds this large is probably a Unix time, so it is refused as a duration."""

_UNITS = {
    name: seconds
    for names, seconds in {
        "ms millisecond milliseconds": 0.001,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86_400,
        "w week weeks": 604_800,
    }.items()
    for name in names.split()
}
_TERM = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+) ?")


@lru_cache(maxsize=64)  # the events of a commit share their time
def from_micros(micros: int) -> datetime:
    return EPOCH + timedelta(0, 0, micros)


def to_micros(time: datetime) -> int:
    return (time - EPOCH) // MICROSECOND


def parse_seconds(value: object) -> float:
    """A number of seconds, a `timedelta`, or text such as `90s` or `1h 30m`, as seconds."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    elif isinstance(value, str) and len(value) < 100:
        value = _spelled_seconds(value.strip().lower())
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError('must be seconds, a timedelta, or text such as "90s" or "1h 30m"')
    if not 0 <= value <= MAX_DURATION.total_seconds():
        raise ValueError("must be between zero and 100 years")
    return float(value)


def _spelled_seconds(text: str) -> float | None:
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return float(text)
    terms = _TERM.findall(text)
    if not terms or _TERM.sub("", text) or any(unit not in _UNITS for _, unit in terms):
        return None
    return sum(float(amount) * _UNITS[unit] for amount, unit in terms)


def parse_time(value: object) -> datetime:
    """An aware datetime, a date, or ISO 8601 text (UTC unless it says otherwise), in UTC."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.strip())
        except ValueError:
            raise ValueError("must be an ISO 8601 time, such as 2030-01-31T09:30:00Z") from None
        value = value if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise ValueError("has no time zone; give it one, as in datetime.now(UTC)")
        if not 1 < value.year < 9000:
            raise ValueError("must lie between the years 2 and 8999")
        return value.astimezone(UTC)
    if isinstance(value, date):
        return parse_time(value.isoformat())
    raise ValueError("must be an aware datetime or ISO 8601 text")


def parse_last_time(value: object) -> datetime:
    """As `parse_time`, but a date gives the last instant of its day."""
    time = parse_time(value)
    try:
        date.fromisoformat(str(value).strip())
    except ValueError:
        return time
    return time + timedelta(days=1) - MICROSECOND


def parse_since(value: object) -> datetime | timedelta:
    """A time, or how long ago (`7d`, `7d ago` or a `timedelta`)."""
    return _time_or_age(value, parse_time)


def parse_until(value: object) -> datetime | timedelta:
    """As `parse_since`, but a date gives the last instant of its day."""
    return _time_or_age(value, parse_last_time)


def _time_or_age(value: object, parse: Callable[[object], datetime]) -> datetime | timedelta:
    if isinstance(value, timedelta):
        return timedelta(seconds=parse_seconds(value))
    if not isinstance(value, str):
        return parse(value)
    with suppress(ValueError):
        return parse(value)
    text = value.strip().lower().removesuffix(" ago")
    if text[-1:].isalpha():  # a bare number may as well be a year
        with suppress(ValueError):
            return timedelta(seconds=0 if text == "now" else parse_seconds(text))
    raise ValueError('must be an ISO 8601 time or date, or how long ago, such as "7d"')


def parse_moment(value: object) -> int | datetime | timedelta:
    """A position, a time, or how long ago (`2h ago`, or a `timedelta`)."""
    if isinstance(value, str):
        text = value.strip().lower()
        if re.fullmatch(r"-?\d{1,18}", text):
            value = int(text)
        elif text == "now" or text.endswith(" ago"):
            value = timedelta(seconds=0 if text == "now" else parse_seconds(text[:-4]))
    if isinstance(value, timedelta):
        return timedelta(seconds=parse_seconds(value))
    if isinstance(value, int) and not isinstance(value, bool):
        if value < 0:
            raise ValueError("cannot be a negative position")
        if value >= POSITION_LIMIT:
            raise ValueError("is past any position that a board can reach")
        return value
    if isinstance(value, date):
        return parse_time(value)
    try:
        return parse_time(value)
    except ValueError:
        raise ValueError('must be a position, an ISO 8601 time or date, or "2h ago"') from None


def parse_when(value: object) -> datetime | float | Literal[""]:
    """A time, or seconds from now (`2h`, `in 2h`, `2h ago`). Empty text and `none` give ""."""
    if isinstance(value, date):
        return parse_time(value)
    sign = 1
    if isinstance(value, timedelta) and value < timedelta():
        sign, value = -1, -value
    elif isinstance(value, str):
        text = value.strip().lower()
        if text in ("", "none"):
            return ""
        with suppress(ValueError):
            return parse_time(value)
        sign = -1 if text.endswith(" ago") else 1
        value = 0 if text == "now" else re.sub(r"^in |^\+| from now$| ago$", "", text)
    with suppress(ValueError):
        if (seconds := parse_seconds(value)) < _LEAST_UNIX_TIME:
            return sign * seconds
    raise ValueError(
        'must be an ISO 8601 time or date, or a duration from now such as "2h", under 30 years'
    )
