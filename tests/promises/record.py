"""Compare the surface with its record. `make surface` runs this, which only ever adds lines."""

import sys
from pathlib import Path

from promises.surface import REQUIRED, facts

RECORD = Path(__file__).with_name("surface.txt")
_MOST_SHOWN = 40


def read(file=RECORD):
    return set(file.read_text("utf-8").splitlines()) if file.exists() else set()


def broken(recorded, present):
    """What to tell whoever has broken a promise, or None."""
    parts = {_start(fact, 2) for fact in present}
    lost = {
        fact
        for fact in recorded - present
        if not (fact.endswith(REQUIRED) and _start(fact, 2) in parts)  # it became optional
        and fact not in parts  # an attribute that has gained a type
    }
    demanded = {f for f in present - recorded if f.endswith(REQUIRED) and _start(f, 1) in recorded}
    if not (lost or demanded):
        return None
    return "\n".join(
        [
            "A promise is broken: programs written for an earlier release would stop working.",
            *_listed("no longer so", lost),
            *_listed("newly demanded", demanded),
            "Keep the old form working beside the new. See docs/compatibility.md.",
        ]
    )


def unrecorded(recorded, present):
    """What to tell whoever has added to the surface, or None."""
    if not (new := present - recorded):
        return None
    advice = "If these are to be kept for ever, run `make surface`. If not, make them private."
    return "\n".join(["The public surface has grown.", *_listed("new", new), advice])


def record(present, file=RECORD):
    recorded = read(file)
    if message := broken(recorded, present):
        sys.exit(message)
    file.write_text("".join(f"{fact}\n" for fact in sorted(recorded | present)), "utf-8")
    return len(present - recorded)


def _start(fact, length):
    return " | ".join(fact.split(" | ")[:length])


def _listed(label, found):
    more = [f"  and {len(found) - _MOST_SHOWN} more"] * (len(found) > _MOST_SHOWN)
    return [*(f"  {label}: {fact}" for fact in sorted(found)[:_MOST_SHOWN]), *more]


if __name__ == "__main__":
    print(f"Facts added to {RECORD.name}: {record(facts())}.")
