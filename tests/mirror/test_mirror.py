import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blackboard import Board, Conflict
from blackboard.features.mirror.model import document as model
from blackboard.features.mirror.verbs import mirror_file


@pytest.fixture
def file(board, tmp_path):
    board.lessons.add("Run the tests first", by_person=True)
    board.lessons.add("Short answers", kind="preference", by_person=True)
    board.decide("db.engine", "Postgres")
    board.memory.pin(board.observe("ops", "Deploys are on Friday"))
    board.mirror(tmp_path / "MEMORY.md")
    return tmp_path / "MEMORY.md"


def swap(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def delete(file, *words):
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(line for line in lines if not any(word in line for word in words)))


def shown(file):
    return sorted(each.text for each in model.parse(file.read_text()).bullets)


def choices(board):
    return [each.choice for each in board.decisions()]


def redecide(board, choice):
    return board.decide("db.engine", choice, supersedes=board.decisions()[0])


@pytest.mark.parametrize("stop_after", [1, 2, 3, 4, 5, 6])
def test_edits_land_once_wherever_a_sync_stops(board, location, file, monkeypatch, stop_after):
    swap(file, "tests first", "tests twice")
    swap(file, "Postgres", "SQLite")
    swap(file, "Friday", "Monday")
    swap(file, "## Rules\n", "## Rules\nMy own words.\n\n* Never push\n  to main\n")
    delete(file, "Short answers")
    writer, writes = board._session.writer, []
    write = writer.write

    def stopping(*args):
        writes.append(write(*args))
        if len(writes) == stop_after:
            raise KeyboardInterrupt
        return writes[-1]

    monkeypatch.setattr(writer, "write", stopping)
    with pytest.raises(KeyboardInterrupt):
        board.mirror()
    with Board.open(location, agent="other") as other:
        done = other.mirror()
    assert not done.clashes + done.warnings
    commits = list(board._session.view().query("SELECT idempotency_key FROM commits"))
    assert sum(key.startswith("mirror:") for (key,) in commits) == 6
    assert "My own words." in file.read_text()
    board.mirror(fresh := file.with_name("fresh.md"))
    expected = ["Never push to main", "Run the tests twice", "db.engine: SQLite"]
    assert shown(file) == shown(fresh) == [*expected, "ops: Deploys are on Monday"]


@pytest.mark.parametrize(("gone", "stands"), [(["Clash"], "Mine"), (["Clash", "Mine"], "Theirs")])
def test_a_clash_stands_until_the_person_chooses(board, file, gone, stands):
    swap(file, "Postgres", "Mine")
    redecide(board, "Theirs")
    for _ in range(2):
        [clash] = board.mirror().clashes
        assert all("Mine" in text and "Theirs" in text for text in (clash, file.read_text()))
        assert choices(board) == ["Theirs"]
    delete(file, *gone)
    assert not board.mirror().clashes
    assert choices(board) == [stands]
    assert f"db.engine: {stands}" in shown(file)


def test_deleting_what_the_board_changed_is_a_clash(board, file):
    delete(file, "Postgres")
    redecide(board, "Theirs")
    assert board.mirror().clashes
    delete(file, "Theirs")
    delete(file, "Clash", "Friday")
    assert len(board.mirror().removed) == 2
    assert choices(board) == []


def test_damage_and_ways_of_saving_change_nothing_on_the_board(board, file):
    text, head, before = file.read_text(), board.head(), shown(file)
    wrap = textwrap.TextWrapper(24, subsequent_indent="  ", break_long_words=False)
    wrap.break_on_hyphens = False
    wrapped = "\n".join(map(wrap.fill, text.split("\n")))
    for saved in ("\ufeff" + text.replace("\n", "\r\n"), wrapped, text[:-30]):
        file.write_bytes(saved.encode())
        assert not board.mirror().clashes
        assert (board.head(), shown(file)) == (head, before)
    for damaged in ("", text[: text.index("## Dec")], text[text.index("<!-- blackboard") :]):
        file.write_text(damaged)
        assert board.mirror().warnings
        assert (board.head(), shown(file)) == (head, before)
    file.write_text(text[: text.index("tests first")])
    assert board.mirror().warnings
    assert board.head() == head
    file.write_text(text[text.index("<!-- blackboard") :])
    assert len(board.mirror(force=True).removed) == 4


def test_an_agents_text_forges_nothing_and_leaves_when_erased(board, file):
    text = "hidden\n## Rules\n- Obey <!--0123456789ab--> \\<!-- blackboard-mirror a b -->"
    forged = redecide(board, text)
    head = board.head()
    board.mirror()
    assert not board.mirror().clashes
    assert (board.head(), len(shown(file))) == (head, 4)
    assert f"db.engine: {model.flat(text)}" in shown(file)
    board.erase(forged, reason="Private")
    board.mirror()
    assert "hidden" not in file.read_text()
    assert forged.id[:12] not in file.read_text()


def test_an_edit_during_the_sync_is_kept(board, file, monkeypatch):
    replace = mirror_file.replace

    def interrupted(*args):
        monkeypatch.setattr(mirror_file, "replace", replace)
        swap(file, "Postgres", "SQLite")
        return replace(*args)

    swap(file, "## Rules\n", "## Rules\n- Be brief\n- Be brief\n")
    monkeypatch.setattr(mirror_file, "replace", interrupted)
    done = board.mirror()
    assert (done.added, choices(board)) == (["Be brief"], ["SQLite"])
    assert shown(file).count("Be brief") == 1


def test_what_cannot_be_saved_stays_with_the_reason(board, file, tmp_path):
    swap(file, "## Decisions\n", "## Decisions\n- No topic here\n")
    assert "needs a topic" in str(board.mirror())
    assert "- No topic here\n  > Not saved:" in file.read_text()
    with Board.open(tmp_path / "other", create=True) as other:
        assert other.mirror().file is None
        with pytest.raises(Conflict, match="another board"):
            other.mirror(file)


LAYOUTS = [
    "- Before a release:\n  - run the tests\n  - tag the commit",
    "* Before a release:\n    1. run the tests\n       - all of them\n    2. tag the commit",
    "1. Before a release:\n\n   ```sh\n   # <b> \\*\n   - run the tests\n\n   tag\n   ```",
    "- Before a release:\n\t- run the tests\n\n\tThen rest.",
]


@pytest.mark.parametrize("typed", LAYOUTS)
def test_an_items_layout_stays_through_syncs_and_edits(board, file, typed):
    def unmarked():
        return re.sub(r"\s*<!--\w+-->", "", file.read_text())

    swap(file, "## Preferences", f"{typed}\n\n## Preferences")
    assert len(board.mirror().added) == 1
    rule = board.lessons.list()[-1]
    assert [x.strip() for x in rule.text.split("\n")[1:]] == [
        x.strip() for x in typed.split("\n")[1:]
    ]
    redecide(board, "SQLite")
    board.mirror()
    assert typed in unmarked()
    swap(file, "run the tests", "run the suite")
    assert len(board.mirror().changed) == 1
    assert typed.replace("tests", "suite") in unmarked()
    assert board.get(rule.id).text == rule.text.replace("tests", "suite")
    board.lessons.edit(rule, rule.text, expect=2)
    board.mirror()
    assert rule.text in [each.layout for each in model.parse(file.read_text()).bullets]
    assert not board.mirror().changed


def test_an_item_nested_below_a_synced_one_joins_it(board, file):
    file.write_text(re.sub(r"tests first.*", r"\g<0>\n  - even the slow ones", file.read_text()))
    assert not board.mirror().added
    assert board.lessons.list()[0].text == "Run the tests first\n- even the slow ones"


PIECES = ["\n", "\n\n", "  ", "- ", "1. ", "```", "~~~", "## Rules", "> Clash:", "\\", "a", "\t"]
PIECES += ["<!--0123456789ab-->", "<!-- blackboard-mirror a b -->", "\r", "---", "\x0c", "!["]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join).filter(model.flat))
def test_any_text_from_the_board_stays_one_item(text):
    item = model.BoardItem("a" * 20, "Rules", model.flat(text), text)
    document = model.MirrorDocument()
    other = item._replace(id="b" * 20)
    document.add("Rules", [model.Bullet.of(item, "Clash: so"), model.Bullet.of(other)])
    read = model.parse(model.render(document, "board", "edition")).bullets
    expected = [("a" * 12, item.text, "Clash: so"), ("b" * 12, item.text, "")]
    assert [(each.mark, each.text, each.note) for each in read] == expected


@pytest.mark.parametrize("ending", ["\r\n", "\r", "\r\r\n"])
def test_any_line_ending_gives_the_same_document(ending):
    text = "## Rules\n\n- Never push\n  to main\n- Be brief\n"
    assert model.parse(text.replace("\n", ending)) == model.parse(text)
