"""A plug-in's verbs work through a thin client, with no code for that."""

from pathlib import Path

from blackboard import Board, Record

SERVED = """
sys.path.append(tests)
from contextlib import ExitStack
from support.thin import Server, token_for
stack, server = ExitStack(), Server()
stack.callback(server.stop)
near = stack.enter_context(Board.open(location, create=True))
service = stack.enter_context(server.serving(near))
token = token_for(service, "ann")
thin = stack.enter_context(Board.open(service.url, token=token))
first = thin.bookmarks.add("runbook", "https://example.com/runbook")
noted = thin.bookmarks.annotate(first, "Read it first")
"""


def test_its_verbs_records_and_pages(with_example, tmp_path):
    run = with_example.join()
    run(SERVED, location=str(tmp_path / "board"), tests=str(Path(__file__).parents[1]))
    try:
        assert run("[type(noted).__name__, noted.note]") == ["Bookmark", "Read it first"]
        assert run("thin.bookmarks.list() == near.bookmarks.list() == [thin.get(first)]")
        with Board.open(run("service.url"), token=run("token")) as without:
            assert type(without.get(run("first.id"))) is Record
            assert without.events(types=["bookmark.>"]).total == 2
    finally:
        run("stack.close()")
