"""Showing a result. Standard output gets the result alone; remarks go to standard error."""

import codecs
import json
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .text import ACTIVE, harmless

_ACTIVE = re.compile(f"[{ACTIVE}]")


class Said(NamedTuple):
    """A result that has a sentence for people, and data for programs."""

    text: str
    data: Any


NOTHING = Said("", None)
"""A verb's `None`. A command that returns a bare `None` has done its own printing."""


def show(result: object, *, as_json: bool) -> None:
    if result is None:
        return
    if isinstance(result, Said):
        if as_json:
            print_json(result.data)
        elif result.text:
            print(harmless(result.text))
    elif not as_json:
        from .people import describe

        describe(result)
    elif isinstance(result, Iterator):
        for item in result:
            print_json(plain(item))
    elif is_list(result) and not hasattr(result, "_as_json"):
        print_json(listed(result))
    else:
        print_json(plain(result))


def is_list(result: object) -> bool:
    return isinstance(result, Sequence) and not isinstance(result, str)


def listed(items: Any) -> dict[str, Any]:
    """A whole list, in the JSON form of a page."""
    return {"items": plain(items), "total": len(items), "cursor": None}


def plain(result: Any) -> Any:
    """The result in JSON's types. One that is no pydantic model says how through `_as_json`."""
    from pydantic_core import to_jsonable_python

    if hasattr(result, "_as_json"):
        return result._as_json()
    if is_list(result):
        return [plain(item) for item in result]
    return to_jsonable_python(result, by_alias=False)


def json_text(value: object) -> str:
    """One line that is valid UTF-8 in any locale, and holds no control character."""
    unicode = codecs.lookup(sys.stdout.encoding or "utf-8").name == "utf-8"
    text = json.dumps(value, ensure_ascii=not unicode)
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def print_json(value: object) -> None:
    print(json_text(value), flush=True)


def remark(text: str) -> None:
    sys.stdout.flush()
    print(harmless(text), file=sys.stderr)
