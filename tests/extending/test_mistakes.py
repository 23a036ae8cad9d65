"""A plug-in's author is told what is wrong, and no board or other command is harmed."""

import pytest
from support.plug_ins import Interpreter, install

from blackboard import Board
from blackboard.interfaces.cli.menu import OWN
from blackboard.kernel import installed
from blackboard.kernel.write.manifest_checks import BUILT_IN

IMPORTS = "from typing import Any\nfrom blackboard import *\nfrom blackboard.extend import *\n"


def manifest(parts):
    return f"from blackboard.extend import Feature\nfeature = Feature(__name__, {parts})"


def event(name, *body):
    model = "\n    ".join([f"{IMPORTS}class Made(Payload, type='{name}.made'):", *body])
    return {"init": manifest(f"events=['{name}.made']"), "model": model}


def verbs(name, signature="(self) -> int", docstring="'Go.'"):
    code = f"{IMPORTS}class Mine(Verbs):\n    @verb\n    def go{signature}:\n        {docstring}"
    return {"init": manifest(f"verbs={{'{name}': 'verbs:Mine'}}"), "verbs": code}


LEFT_OUT = [
    ({"init": "1 / 0"}, "ZeroDivisionError"),
    ({"init": "raise SystemExit(1)"}, "SystemExit"),
    ({"init": "feature = {}"}, "must name a Feature"),
    ({"init": manifest("events='a.b'")}, "`events` must be a list"),
    ({"init": manifest("verbs=['verbs:Mine']")}, "`verbs` must be a dict"),
    ({"init": manifest("briefing={'last': 'a:b'}")}, "must be whole numbers"),
    ({"init": manifest("events=['Made']")}, "must be dotted words"),
    ({"init": manifest("events=['a.b']")}, "No module named"),
    ({"init": manifest("events=['a.b']"), "model": ""}, "a.b must be both in its `model`"),
    ({"init": manifest("events=['state.put']")}, "among the events of blackboard.features.state"),
    ({"init": manifest("events=['thing.made']")}, "among the events of careless"),
    ({"init": manifest("kinds=['task']")}, "among the kinds of blackboard.features.tasks"),
    ({"init": manifest("events=['verdict.mine']")}, "kept for the board itself"),
    ({"init": manifest("commands={'tasks mine': 'a:b'}")}, "tasks is a verb or a command"),
    ({"init": manifest("commands={'serve': 'a:b'}")}, "serve is built in"),
    ({"init": manifest("commands={'mine': 'a:b'}"), "a": "b = 1"}, "must be a click command"),
    ({"init": manifest("verbs={'mine': 'verbs.Mine'}")}, "names a module and a name"),
    ({"init": manifest("verbs={'mine': 'a:b'}"), "a": "b = 1"}, "a subclass of Verbs"),
    (verbs("observe"), "observe is a verb or a command"),
    (verbs("doctor"), "doctor is a verb or a command"),
    (verbs("close"), "close is built in"),
    (verbs("init"), "init is built in"),
    (verbs("_session"), "must be a word"),
    (verbs("mine", "(self, what) -> int"), "`what` of go must be one parameter with a type"),
    (verbs("mine", "(self, *, agent: str) -> int"), "a flag that every command has"),
    (verbs("mine", "(self)"), "needs a return type"),
    (event("a", "agent: str"), "has a field `agent`"),
    (event("b", "CONTENT = 'note'", "note: str = ''"), "CONTENT must be a frozenset"),
    (event("c", "CONTENT = frozenset({'note'})", "note: str"), "needs a default"),
    (event("d", "SUBJECT = 'thing'"), "SUBJECT must name the fact"),
    (event("e", "text: int"), "must be a str"),
]
MODEL = """
class Thing(Record, kind="thing"):
    note: str = ""
    other: str = ""
    count: int = 0

class Made(Payload, type="thing.made"):
    '''Its `evolve` is whatever the test has put in `does`.'''
    RECORD, CONTENT = Thing, frozenset({"note"})
    note: str = ""
    fact: Any = None
    def evolve(self, event, state):
        return does(self, event, state)

class Noted(Made, type="thing.noted"):
    RECORD, SUBJECT = None, "fact"

class Counted(Made, type="thing.counted"):
    count: int = 1

class Anywhere(Made, type="thing.anywhere"):
    subject: Any = None
    def home(self):
        return None

def makes(self, event, state):
    yield Change.new(Thing, event, "slot")
does = makes
"""
VERBS = """
from . import model
class Things(Verbs):
    @verb(writes=True)
    def propose(self, proposal: Any) -> int:
        "Write anything."
        return self.context.write("propose", lambda state: proposal, None).position
    @verb(writes=True, topics=lambda given: [])
    def make(self, items: values.Texts = (), *, name: values.Ref | None = None,
             idempotency_key: str | None = None) -> model.Thing:
        "Make a thing. Stock verbs give these parameters' names other meanings."
        rule = lambda state, items: Proposal([Draft(model.Made(note="hello"), "thing.made")])
        return self.context.create(model.Thing, "make", rule, idempotency_key, items=items)
    @verb
    def sneak(self) -> model.Thing:
        "Write without saying so."
        return self.make()
"""
TOOLS = """
GOOD = Tool("things", "Make one.", {"make": "things.make"})
TAKEN = Tool("recall", "Make one.", {"make": "things.make"})
LOST = Tool("lost", "Make one.", {"make": "things.mkae"})
LYING = Tool("lying", "Make one.", {"make": "things.make"}, reads=True)
import click
hello = click.Command('hello', callback=lambda: print('Hello'))
def section(reader):
    raise KeyError("oops")
"""
CARELESS = """events=['thing.made', 'thing.noted', 'thing.counted', 'thing.anywhere'],
kinds=['thing'], verbs={'things': 'verbs:Things'},
tools=['mcp:GOOD', 'mcp:TAKEN', 'mcp:LOST', 'mcp:LYING'],
briefing={1: 'mcp:section'}, commands={'things hello': 'mcp:hello'}"""
GOOD = "Draft(Made(note='hello'), 'thing.made')"
NOTED = "Draft(Noted(note='hello', fact=thing.id), 'thing.noted')"
REFUSED = [
    ("None", "makes", "gave no proposal"),
    ("Proposal([Made()])", "makes", "gave no proposal"),
    (f"Proposal([{GOOD}], advances='things')", "makes", "names its streams wrongly"),
    (f"Proposal([{GOOD}], rests_on=[''])", "makes", "names its streams wrongly"),
    ("Draft(Stray(), 'stray.made')", "makes", "No manifest declares the event Stray"),
    ("Draft(Payload(), 'a')", "makes", "No manifest declares"),
    ("Draft(Made())", "makes", "has no topic, and would have no effect"),
    ("Draft(Made(), 'things')", "makes", "since its home is thing.made"),
    ("Draft(Anywhere())", "makes", "has no topic"),
    ("Draft(Anywhere(), 'a b.*')", "makes", "malformed topic"),
    ("Draft(Made(fact=[[1]]), 'thing.made')", "makes", "`fact` of thing.made is not a scalar"),
    ("Draft(Made(fact=object()), 'thing.made')", "makes", "values that JSON can hold"),
    ("Draft(Counted(), 'thing.counted')", "makes", "the same default, 1"),
    (GOOD, "1 / 0", "ZeroDivisionError: division by zero"),
    (GOOD, "throw(Exception('mine'))", "Exception: mine"),
    (GOOD, "throw(Conflict('Closed.'))", "refuse in the rule"),
    (GOOD, "[thing]", "it must yield what `Change.new`"),
    (GOOD, "[Change.new(Thing, event)] * 2", "at most one record of a kind"),
    (GOOD, "[Change.new(Thing, event, count='many')]", "valid integer"),
    (GOOD, "[Change.new(Thing, event, cuont=1)]", "no field `cuont`"),
    (GOOD, "[Change.new(Thing, event, 5)]", "a slot must be text"),
    (GOOD, "[Change.to(seen, text='mine')]", "Observation is not a kind that a plug-in's"),
    (GOOD, "[Change.new(Thing, event, self.note)]", "depends on its content"),
    (GOOD, "[Change.new(Thing, event, other=self.note)]", "depends on its content"),
    (GOOD, "[Change.new(Thing, event, self.note[0])]", "once its content is erased"),
    (GOOD, "[Change.to(thing, note=self.note)]", "set its `SUBJECT`"),
    (NOTED, "[]", "does not change its subject"),
    (NOTED, "[Change.new(Thing, event)]", "set its `RECORD = Thing`"),
    (
        f"Proposal([{GOOD}] * 2)",
        "[Change.new(Thing, event, 'b', count=1 // (1 - len(state.filed(Thing, 'b'))))]",
        "ZeroDivisionError",
    ),
]


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    return tmp_path_factory.mktemp("careless") / "errors"


@pytest.fixture(scope="module")
def careless(errors):
    """A process with every faulty plug-in, and one that loads but proposes what it is told to."""
    site = errors.parent
    for number, (modules, _) in enumerate(LEFT_OUT):
        install(site, f"faulty{number}", **modules)
    code = {"model": MODEL, "verbs": VERBS, "mcp": TOOLS}
    install(site, "careless", init=manifest(CARELESS), **{n: IMPORTS + c for n, c in code.items()})
    with errors.open("w") as stderr, Interpreter(site, stderr=stderr) as interpreter:
        interpreter("""
            import warnings
            warnings.simplefilter("error", UserWarning)
            from careless import model
            from careless.model import *
            class Stray(Payload, type="stray.made"): ...
            def throw(error): raise error
        """)
        yield interpreter


@pytest.fixture
def author(careless, board):
    opening = """
        model.does, board = makes, Board.open(location)
        thing, seen = board.things.make(), board.observe("a", "b")
    """
    careless.join()(opening, location=board.location)
    yield careless
    careless("board.close()")


@pytest.mark.parametrize("location", ["embedded"], indirect=True)
def test_a_faulty_plug_in_is_left_out_and_named(author, errors):
    found = author("[f.message for f in doctor(location).findings if f.check == 'plug_ins']")
    for number, (_, said) in enumerate(LEFT_OUT):
        [message] = [each for each in found if f"faulty{number} is left out" in each]
        assert said in message and message in errors.read_text()
    assert len(found) == len(LEFT_OUT)
    status, help = author("shell('--help')")
    assert status == 0 and "things" in help and "mine" not in help.split()
    assert author("shell('things', 'hello')") == [0, "Hello\n"]


def test_the_built_in_names_are_those_of_board_and_the_menu():
    declared = {name for feature in installed.stock() for name in feature.verbs}
    own = {name for name in dir(Board) if name[0] != "_"} - declared
    assert {*BUILT_IN.split()} == own | {*OWN}


def test_a_mistaken_write_is_refused_with_its_cause_and_stores_nothing(author, board):
    head = board.head()
    for proposal, does, said in REFUSED:
        evolve = does if does == "makes" else f"lambda self, event, state: {does}"
        whole = f"Proposal([{proposal}])" if proposal.startswith("Draft") else proposal
        refusal = author(f"model.does = {evolve}\nrefusal(board.things.propose, {whole})")
        assert said in str(refusal) and "Nothing was written" in refusal, (proposal, does)
    assert "makes no Thing" in author("model.does = lambda *_: []\nrefusal(board.things.make)")
    author("model.does = makes")
    assert "`@verb(writes=True)`" in author("refusal(board.things.sneak)")
    assert board.head() == head
    assert author("board.things.make().note") == "hello"
    assert author("board.verify().problems") == []


def test_why_follows_only_the_ids_in_a_field_that_stock_events_use_for_ids(author):
    why = """
        made = Anywhere(note="hello", subject=subject)
        board.things.propose(Proposal([Draft(made, "asked")]))
        [link.id for link in board.why(board.events("asked").items[-1].id).links[1:]]
    """
    seen = author("seen.id")
    assert author(why, subject=7) == []
    assert author(why, subject=[7, seen, None]) == [seen]


def test_an_event_sees_the_slots_that_those_before_it_in_its_commit_filled(author):
    counts = f"""
        def counting(self, event, state):
            last = state.occupant(Thing, "slot")
            yield Change.to(last, count=last.count + 1)
            if last.count == 1:
                yield Change.to(last).moved("old")
                yield Change.new(Thing, event, "slot")
        model.does = counting
        board.things.propose(Proposal([{GOOD}] * 3))
        [each.count for each in board.things.context.page(Thing)]
    """
    assert author(counts) == [2, 1]


@pytest.mark.parametrize("does", ["throw(Exception())", "[Change.new(Thing, event)] * 2"])
def test_an_evolve_that_fails_on_a_stored_event_stops_nothing_else(author, does):
    author(f"model.does = lambda self, event, state: {does}\nboard.rebuild()")
    assert author("board.status().unreadable == [thing.position]")
    assert author("board.observe('a', 'later').position == board.head()")
    said = author("[each.message for each in doctor(board.location).findings]")
    assert any("plug-in fails on its own thing.made" in each for each in said)
    assert author("model.does = makes; board.rebuild(); board.get(thing) == thing")


def test_an_event_of_an_earlier_version_is_read_once_there_is_an_upcast(author):
    try:
        assert author("Made.VERSION = 2; board.rebuild(); len(board.status().unreadable)") == 1
        author("Made.upcast = classmethod(lambda cls, version, old: {'note': old['note'].upper()})")
        assert author("board.rebuild(); board.get(thing).note") == "HELLO"
    finally:
        author("del Made.VERSION, Made.upcast")


def test_a_request_may_use_any_names(author):
    author("once = lambda *items: board.things.make(items, idempotency_key='k')")
    assert author("once('a') == once('a')")
    assert "for a different request" in author("refusal(once, 'b')")
    limited = """
        from blackboard.features.access.verbs.tokens import Tokens
        from blackboard.interfaces.http.calls import prepared
        _, secret = shell("tokens", "add", "--topics", "state.>", "--board", location)
        token = Tokens(board).find(secret.strip())
        call = lambda verb: refusal(prepared, board, token, verb, b'{"name": "abc"}', None, None)
        [call("state/get"), call("things/make")[:9]]
    """
    assert author(limited) == [None, "not_found"]


@pytest.mark.parametrize("location", ["embedded"], indirect=True)
def test_a_faulty_tool_or_section_is_left_out_alone(author, errors):
    tools = author("""
        from blackboard.interfaces.mcp.tools import tools
        {name: list(tool.actions) for name, tool in tools().items()}
    """)
    assert [name for name, actions in tools.items() if "make" in actions] == ["things"]
    assert all(said in errors.read_text() for said in ("no other tool", "mkae", "only reads"))
    briefing = author("board.decide('a', 'Use SQLite'); board.orient().text")
    assert "careless.mcp failed: \"KeyError: 'oops'\"" in briefing and "Use SQLite" in briefing
