"""What must hold of any team's history. It reads plain events, and uses none of the library."""

from collections import Counter, defaultdict
from datetime import timedelta

ENDINGS = {"activation.finished", "activation.dropped", "activation.failed"}


def check(history, agents, concurrency):
    """`history` has run until idle. `agents` gives each one's options, and its `copies`."""
    one_live_holder(history, concurrency)
    settled_once_and_in_order(history, agents)
    one_reaction_each(history, agents)
    loops_stop(history, agents)


def one_live_holder(history, concurrency):
    holders, lease_ends, lapsed = {}, {}, set()
    for event in history:
        facts, now = event.details, event.recorded_at
        lapsed.update(id for id in holders.values() if lease_ends[id] <= now)
        if event.type == "activation.started":
            assert event.agent not in holders, f"two holders at {event.position}"
            live = set(holders.values()) - lapsed
            assert not concurrency or len(live) < concurrency, f"too many at {event.position}"
            holders[event.agent] = event.id
            lease_ends[event.id] = now + timedelta(seconds=facts["lease"])
        elif event.type == "activation.renewed" or event.type in ENDINGS:
            id = facts["activation"]
            assert holders.get(event.agent) == id, f"a former holder wrote at {event.position}"
            if event.type == "activation.renewed":
                lease_ends[id] = now + timedelta(seconds=facts["lease"])
                continue
            if event.type == "activation.failed" and not facts["error"]:
                assert lease_ends[id] <= now, f"a live lease was taken at {event.position}"
            del holders[event.agent]
    assert not holders, "an activation never ended"


def settled_once_and_in_order(history, agents):
    settled = defaultdict(list)
    for agent, trigger, _ in _settlements(history):
        settled[agent].append(trigger)
    for name, agent in agents.items():
        due = [e.id for e in history if e.topic == agent["on"] and e.agent != name]
        assert set(due) <= set(settled[name]), f"{name} lost an event without a record"
        assert settled[name] == due, f"{name} settled events twice or out of order"


def one_reaction_each(history, agents):
    expected = [
        (agent, trigger)
        for agent, trigger, how in _settlements(history)
        if how == "activation.finished"
        for _ in range(agents[agent]["copies"])
    ]
    made = [(event.agent, event.data["for"]) for event in history if "for" in event.data]
    assert made == expected, "reactions do not match what was handled"


def loops_stop(history, agents):
    looping = {name: agent for name, agent in agents.items() if "max_events" in agent}
    reactions = [event for event in history if "for" in event.data and event.agent in looping]
    in_flight = sum(agent["copies"] * agent["batch"] for agent in looping.values())
    sizes = Counter(event.root for event in reactions)
    for event in reactions:
        limits = looping[event.agent]
        assert event.depth <= limits["max_depth"], "a loop went too deep"
        assert sizes[event.root] < limits["max_events"] + in_flight, "a loop grew too large"
    stopped = [
        e for e in history if e.type == "trigger.parked" and e.details["reason"] == "cascade"
    ]
    opened = [e for e in history if e.type == "breaker.opened" and e.details["kind"] == "cascade"]
    assert all(event.agent in looping for event in stopped), "a bystander was stopped"
    assert len(opened) == bool(stopped), "the loop has no breaker, or several"


def _settlements(history):
    triggers = {e.id: e.details["triggers"] for e in history if e.type == "activation.started"}
    for event in history:
        if event.type in ("activation.finished", "activation.dropped"):
            for trigger in triggers[event.details["activation"]]:
                yield event.agent, trigger, event.type
        elif event.type == "trigger.parked":
            yield event.agent, event.details["event"], event.type
