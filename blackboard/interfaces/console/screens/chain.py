"""One chain: how it stands, why it is not done, and its waterfall."""

from collections.abc import Sequence
from functools import partial

import htpy as h
from htpy import Node

from blackboard.common.errors import Invalid
from blackboard.features.agenda.queries.chain_trace import Trace
from blackboard.interfaces.console import parts, values
from blackboard.interfaces.console.paging import Slice
from blackboard.interfaces.console.visit import Visit, address

from .agent_parts import cancel_chain
from .agent_troubles import parked_event
from .chain_waterfall import waterfall
from .chains import UNFINISHED, duration
from .event_parts import mark

_LISTED = 10


def chain(visit: Visit) -> Node:
    if not (ref := visit["id"].strip()):
        raise Invalid("No chain is named.", "Choose one under Chains and runs.")
    with visit.board.chains._tracked(ref.lower()) as (view, tracker):
        trace = Trace(view, ref.lower(), tracker)
    found = trace.chain
    reasons = [each.text for each in trace.reasons if each.status != "parked"]
    why = "Why it stopped" if found.status == "cancelled" else "Why it is not done"
    back = h.a(href=address("/chains"))["All chains"]
    known_by = mark(trace.root)
    title = ["Chain ", h.bdi[found.topic], known_by and [", ", h.bdi[known_by]]]
    return [
        parts.heading(title, values.badge(found.status), lead=back),
        parts.panel("The job", partial(_about, trace), _cancel(visit, trace)),
        parts.panel("Parked events", partial(_parked, visit, trace)) if trace.parked else None,
        parts.panel(why, partial(_reasons, visit, reasons)) if reasons else None,
        parts.panel("Waterfall", partial(waterfall, visit, view, trace)),
    ]


def _about(trace: Trace) -> Node:
    found, root = trace.chain, trace.root
    calls = sum(node.kind == "call" for node in trace.nodes)
    figures = {
        "Arrived": values.when(root.recorded_at),
        "Started": values.when(trace.started_at),
        "From": values.agent(root.agent),
        "First event": values.ref(root.id),
        "Duration, from arrival": duration(found, trace.now),
        "Cost": values.amount(found.cost),
        "Calls": f"{calls:,}",
    }
    return [
        values.badge("erased") if root.erased else None,
        values.text(root.text),
        values.text(values.exact(root.data)) if root.data else None,
        h.div(".figures")[parts.facts(figures)],
    ]


def _cancel(visit: Visit, trace: Trace) -> Node:
    if trace.chain.status not in UNFINISHED:
        return None
    return cancel_chain(visit, trace.root.id)


def _reasons(visit: Visit, reasons: Sequence[str]) -> Node:
    page = Slice(visit, reasons, _LISTED, "reason_cursor")
    return [
        h.ul(".stack")[[h.li(".text")[values.sentence(each)] for each in page.items]],
        page.foot("reason"),
    ]


def _parked(visit: Visit, trace: Trace) -> Node:
    page = Slice(visit, trace.parked, _LISTED, "parked_cursor")
    return [
        h.ul(".stack", data_key="parked")[[parked_event(visit, each) for each in page.items]],
        page.foot("parked event"),
    ]
