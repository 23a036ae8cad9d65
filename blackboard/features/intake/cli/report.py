"""The account of an import: what became of every line of every file."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import Any

from blackboard.features.intake.model.items import (
    ACCEPTED,
    BLANK,
    ENTITY,
    LESSON,
    MARKUP,
    OBSERVATION,
    PRESENT,
    RELATION,
    STORED,
    Fate,
)
from blackboard.interfaces.cli.output import Said
from blackboard.kernel.model.secrets import scrub

from .sources import Reading

_PLURALS = {
    LESSON: "lessons",
    ENTITY: "entities",
    OBSERVATION: "observations",
    RELATION: "relations",
}
_MOST_REMARKS = 20
_BRIEFING_CHARS, _FRAME_CHARS = 4000, 400
"""The default size of a briefing, and about how much of it is not left for rules."""


def report(
    readings: Sequence[Reading], fates: Sequence[Fate], always_on: Sequence[int], *, accept: bool
) -> Said:
    """The report, as text and as JSON.

    `fates` has an entry for each item of the readings, in order. `always_on` has the size of each
    rule that always loads.
    """
    left = iter(fates)
    files = [_account(each, list(islice(left, len(each.items)))) for each in readings]
    items = [item for each in readings for item in each.items]
    stored = [item for item, fate in zip(items, fates, strict=True) if fate.became == STORED]
    kinds, became = Counter(item.kind for item in stored), Counter(each.became for each in fates)
    masked = sum(item.masked for item in stored)
    added = [
        f"{count:,} {('active ' if accept else 'draft ') * (kind == LESSON)}"
        f"{kind if count == 1 else plural}"
        for kind, plural in _PLURALS.items()
        if (count := kinds[kind])
    ]
    total = f"Added {', '.join(added) or 'nothing'}."
    for label, count in (
        ("Drafts accepted", became[ACCEPTED]),
        ("Already on the board", became[PRESENT]),
        ("Items with secrets masked", masked),
    ):
        total += f" {label}: {count:,}." * bool(count)
    if kinds[LESSON] and not accept:
        total += "\nRead them with `lessons list --status draft`. --accept makes them active."
    if sum(always_on) > _BRIEFING_CHARS - _FRAME_CHARS:
        total += (
            f"\nThe {len(always_on):,} rules that {'' if accept else 'would '}always load take "
            f"{sum(always_on):,} characters: too many for a briefing, which has "
            f"{_BRIEFING_CHARS:,} in all by default. It gives as many as fit, from the top of the "
            "file. In a run the rest follow as news; outside one they are only counted. "
            "Retire some, or move them to a file with `paths`, to load only when they apply."
        )
    data = {
        "added": len(stored),
        **{plural: kinds[kind] for kind, plural in _PLURALS.items()},
        "accepted": became[ACCEPTED],
        "present": became[PRESENT],
        "masked": masked,
        "files": files,
    }
    return Said("\n".join([*(line for each in files for line in _told(each)), total]), data)


def _account(reading: Reading, fates: list[Fate]) -> dict[str, Any]:
    """One file's part of the report. A line with several items counts as stored if any was."""
    held: dict[Sequence[int], list[Fate]] = defaultdict(list)
    for item, fate in zip(reading.items, fates, strict=True):
        held[tuple(item.lines)].append(fate)
    of_line = {n: (fate.became, fate.why, list[str]()) for n, fate in reading.fates.items()}
    for lines, own in held.items():
        first = min(own, key=lambda each: (each.became == PRESENT, not each.why))
        of_line |= dict.fromkeys(lines, (first.became, first.why, [str(each.id) for each in own]))
    rows: list[tuple[str, str, list[str]]] = []
    latest = (MARKUP.became, MARKUP.why, list[str]())
    for number, line in enumerate(reading.lines, 1):
        if number in of_line and reading.is_json:
            latest = of_line[number]  # an object can span all the lines up to the next object
        rows.append(of_line.get(number) or (latest if line.strip() else (BLANK, "", [])))
    spans, start = [], 1
    for (became, why, ids), same in groupby(rows):
        end = start + len(list(same))
        spans.append({"first": start, "last": end - 1, "became": became, "why": why, "ids": ids})
        start = end
    return {
        "file": reading.name,
        "lines": len(rows),
        "counts": dict(Counter(row[0] for row in rows).most_common()),
        "paths": next((item.fields.get("paths", []) for item in reading.items), []),
        "notes": [*map(scrub, reading.notes), *_masked(reading)],
        "spans": spans,
    }


def _masked(reading: Reading) -> list[str]:
    numbers = set[int]()
    for lines in {tuple(item.lines) for item in reading.items if item.masked}:
        own = [n for n in lines if scrub(line := reading.lines[n - 1]) != line]
        numbers.update(own or lines[-1:])
    return [f"Line {number}: what looks like a secret was masked." for number in sorted(numbers)]


def _told(file: dict[str, Any]) -> Iterator[str]:
    counts = ", ".join(f"{became} {count:,}" for became, count in file["counts"].items())
    lines = f"{file['lines']:,} line{'s' * (file['lines'] != 1)}"
    yield f"{file['file']}: {f'{lines} ({counts})' if counts else 'no lines read'}."
    remarks = [f"For the paths {', '.join(file['paths'])}."] * bool(file["paths"]) + file["notes"]
    for span in file["spans"]:
        if span["why"]:
            first, last = span["first"], span["last"]
            where = f"Line {first}" if first == last else f"Lines {first}-{last}"
            remarks.append(f"{where}: {span['became']}: {span['why']}.")
    yield from (f"  {each}" for each in remarks[:_MOST_REMARKS])
    if more := len(remarks[_MOST_REMARKS:]):
        yield f"  And {more:,} more, which --json lists."
