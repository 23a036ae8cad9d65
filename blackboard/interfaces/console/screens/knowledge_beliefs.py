"""Knowledge's beliefs: the questions, and one question's rival answers with their evidence."""

from collections.abc import Sequence

import htpy as h
from htpy import Node

from blackboard import Belief, Observation
from blackboard.features.memory.model.lifecycle import as_seen
from blackboard.features.memory.queries import links, questions
from blackboard.features.memory.queries.questions import Question
from blackboard.interfaces.console import paging, parts, values
from blackboard.interfaces.console.paging import Slice
from blackboard.interfaces.console.parts import Field
from blackboard.interfaces.console.visit import Visit, address

from . import knowledge_parts

AT_ONCE = 200
"""How many questions are compared, unless all are asked for."""
_ROWS, _DISPUTES, _ANSWERS, _RIVALS, _EVIDENCE, _MOST_EVIDENCE = 20, 5, 3, 10, 10, 1000
_SEARCHED_FOR_FALLEN = 10
"""To list N answers that no longer stand, this many times N of the latest answers are read."""


def beliefs(visit: Visit) -> Node:
    if about := visit["about"].strip():
        back = h.a(href=address("/knowledge", tab="beliefs"))["All questions"]
        return [
            h.div(".spaced", data_key="question")[h.h2(".question")[h.bdi[about]], back],
            parts.panel("Answers", lambda: _rivals(visit, about)),
            parts.panel("No longer standing", lambda: _fallen(visit, about)),
        ]
    return [
        parts.filters(visit, Field("starting", "Questions that begin with", kind="search")),
        parts.panel("Questions", lambda: _questions(visit)),
    ]


def in_dispute(visit: Visit) -> Node:
    """The latest few disputes, if there are any, for the screen's opening."""
    found = _ordered(questions.named(visit.view, "", "", AT_ONCE))
    if not (disputed := [each for each in found if each.is_disputed]):
        return None
    every = h.a(href=address("/knowledge", tab="beliefs"))["All questions"]
    return parts.panel("Some open disputes", lambda: _table(visit, disputed[:_DISPUTES]), every)


def _ordered(found: Sequence[Question]) -> list[Question]:
    return sorted(found, key=lambda each: (not each.is_disputed, -each.last))


def _questions(visit: Visit) -> Node:
    is_whole, first = bool(visit["all"]), visit["name_cursor"]
    most = -1 if is_whole else AT_ONCE + 1
    found = questions.named(visit.view, visit["starting"].strip(), first, most)
    beyond = found.pop().about if len(found) == most else None
    page = Slice(visit, _ordered(found), _ROWS)
    disputed = sum(each.is_disputed for each in found)
    said = f"{page.said('question')}, with {disputed:,} in dispute"
    window = h.p(".banner", data_key="window")[
        h.span[f"There are more than {AT_ONCE} questions, so they are taken in batches, by name."],
        h.span(".spaced")[
            beyond and h.a(href=visit.here(name_cursor=beyond, cursor=None))["The next batch"],
            h.a(href=visit.here(all="yes", name_cursor=None, cursor=None))["Compare them all"],
        ],
    ]
    return [
        is_whole and h.p(".soft", data_still=True)["All questions, as of when this was opened."],
        window if beyond or first else None,
        _table(visit, page.items),
        paging.foot(said, **page.links()) if found else None,
    ]


def _table(visit: Visit, found: Sequence[Question]) -> Node:
    times = {e.position: e.recorded_at for e in visit.view.events_at([q.last for q in found])}
    rows = []
    for about, last, is_disputed in found:
        sides = sorted(questions.answers(visit.view, about), key=lambda each: -len(each))
        state = "disputed" if is_disputed else "undisputed" if sides else "no standing answer"
        rows.append(
            parts.row(
                about,
                h.a(".topic", href=address("/knowledge", tab="beliefs", about=about))[h.bdi[about]],
                values.badge(state, "warn" if is_disputed else "plain"),
                [
                    [_side(each) for each in sides[:_ANSWERS]],
                    len(sides) > _ANSWERS and h.div(".soft")[f"and {len(sides) - _ANSWERS} more"],
                ],
                values.when(times[last]),
            )
        )
    example = 'blackboard observe db "The pool is full" --about outage.cause --value pool'
    nothing = ["There are none here. To answer a question, try ", h.code[example], "."]
    return parts.table(["Question", "State", "*Latest answers", "Last answered"], rows, nothing)


def _side(stating: Sequence[Observation]) -> Node:
    said = values.beginning(values.exact(stating[0].value))
    agents = values.counted(len({each.agent for each in stating}), "agent")
    return h.div(".spaced")[h.bdi(".text")[said], h.span(".soft")[agents]]


def _rivals(visit: Visit, about: str) -> Node:
    found = visit.board.beliefs(about, **visit.page(size=_RIVALS))
    return [
        h.ul(".cards", data_key="rivals")[[_rival(visit, each) for each in found]],
        None if found else parts.empty("No answer to this question stands."),
        paging.of_verb(visit, found, "answer"),
    ]


def _rival(visit: Visit, belief: Belief) -> Node:
    voices = f"{values.counted(len(belief.voices), 'voice')}; each agent or source counts once"
    return h.li(".card", data_key=belief.id)[
        h.div(".said")[values.text(values.exact(belief.value))],
        h.div(".spaced")[
            h.meter(value=str(belief.confidence), aria_label="Confidence"),
            h.strong[f"Confidence {values.amount(belief.confidence)}"],
            h.span(".soft")[voices],
        ],
        h.div(".columns")[
            h.div(".stack")[h.h3["For"], _findings(visit, belief.evidence)],
            h.div(".stack")[
                h.h3["Against"],
                _findings(visit, belief.against) or parts.empty("Nothing contradicts it by name."),
            ],
        ],
    ]


def _most(visit: Visit) -> int:
    return min(max(visit.number("evidence"), _EVIDENCE), _MOST_EVIDENCE)


def _more(visit: Visit, said: str) -> Node:
    if (most := _most(visit)) == _MOST_EVIDENCE:
        return paging.foot(said, **{"Find the rest with SQL": address("/sql", q=_query(visit))})
    return paging.foot(said, **{"Show more": visit.here(evidence=most * 10)})


def _query(visit: Visit) -> str:
    about = visit["about"].strip().replace("'", "''")
    return f"select * from observations where about = '{about}' order by position desc"


def _findings(visit: Visit, records: Sequence[Observation]) -> Node:
    if not (shown := records[::-1][: _most(visit)]):
        return None
    entries = [
        h.li(data_key=each.id)[
            knowledge_parts.statement(each, each.text),
            h.div(".spaced")[
                None if each.status == "current" else values.badge(each.status),
                knowledge_parts.byline(visit, each),
                h.span(".soft")[f"confidence {each.confidence:g}"],
            ],
        ]
        for each in shown
    ]
    said = f"The latest {len(shown):,} of {len(records):,}"
    return [h.ul(".entries.small")[entries], len(shown) < len(records) and _more(visit, said)]


def _fallen(visit: Visit, about: str) -> Node:
    view, most = visit.view, _most(visit) * _SEARCHED_FOR_FALLEN
    latest = links.naming(view, Observation, "about", [about], most)
    fallen = [as_seen(view, each) for each in latest if not links.stands(view, each)]
    none = parts.empty("No answer has been retracted or replaced, or has expired.")
    return [
        _findings(visit, fallen) or none,
        len(latest) == most and _more(visit, f"Only the latest {most:,} answers were checked"),
    ]
