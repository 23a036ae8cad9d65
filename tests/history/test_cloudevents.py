"""`events --format cloudevents`."""

from datetime import datetime

from support import forging

from blackboard import Board

TRACE = f"00-{'a' * 32}-{'b' * 16}-01"


def test_an_event_carries_its_place_and_its_causes(run, board, location):
    root = board.observe("incident.db", "Pool exhausted", data={"n": 1})
    assert forging.append(board, forging.event(), cause=root.id, depth=1)
    middle = board.events()[-1]
    assert forging.append(board, forging.event(), cause=middle.id, depth=2, trace=TRACE)
    first, _, last = run(location, "events", "--format", "cloudevents").lines
    assert datetime.fromisoformat(first.pop("time")) == root.recorded_at
    assert first == {
        "specversion": "1.0",
        "id": root.id,
        "source": f"urn:blackboard:{board.status().id}",
        "type": "observation.recorded",
        "subject": "incident.db",
        "sequence": str(root.position).zfill(20),
        "correlationid": root.id,
        "datacontenttype": "application/json",
        "data": run(location, "events", "--json").lines[0]["items"][0],
    }
    extensions = [last[name] for name in ("correlationid", "causationid", "traceparent")]
    assert extensions == [root.id, middle.id, TRACE]


def test_all_are_printed_unless_limited_and_the_usual_flags_apply(run, tmp_path):
    def lines(*flags):
        return run(tmp_path, "events", "--format", "cloudevents", *flags).lines

    with Board.open(tmp_path, create=True) as board:
        board.observe_many([{"topic": f"t{n % 2}", "text": "x"} for n in range(120)])
        cursor, head = board.events(limit=7).cursor, board.head()
    sequences = [each["sequence"] for each in lines()]
    assert len(sequences) == 120
    assert sequences == sorted(sequences)
    assert [
        each["sequence"] for each in lines("--limit", 7) + lines("--cursor", cursor)
    ] == sequences
    assert [len(lines(*f)) for f in (["t0"], ["--after", head - 3], ["--by", "no"])] == [60, 3, 0]
    assert "subject" not in lines("--types", ">")[0]
    assert len(run(tmp_path, "events", "--json").lines[0]["items"]) == 50
