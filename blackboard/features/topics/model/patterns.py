"""Finding, among many patterns, the few that cover a topic."""

from collections.abc import Callable


def covering(topic: str, begins_some: Callable[[str], bool]) -> list[str]:
    """The patterns that cover a topic, for looking up among many without trying each.

    For `a.b` they are `>`, `a.>`, `*.>`, `a.b`, `a.*`, `*.b` and `*.*`. `begins_some` says whether
    any of the many begins with a stem such as `a.`; if none does, that stem is not followed.
    """
    found, stems = [], [""]
    for segment in topic.split("."):
        stems = [stem for stem in stems if begins_some(stem)]
        found += [f"{stem}>" for stem in stems]
        stems = [f"{stem}{each}." for stem in stems for each in dict.fromkeys((segment, "*"))]
    return found + [stem[:-1] for stem in stems]


def stems_of(pattern: str) -> list[str]:
    """The stems that a pattern begins with. For `a.*.c` they are `a.`, `a.*.` and the empty one."""
    return ["", *(pattern[: end + 1] for end, char in enumerate(pattern) if char == ".")]
