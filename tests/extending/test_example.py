"""The example plug-in, installed from its wheel, through every interface."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import anyio
import httpx2 as httpx
import public_api
import pytest
from manual.pages import PAGES, examples
from support.mcp_clients import is_error, over_http, over_stdio
from support.plug_ins import EXAMPLE

from blackboard import extend

STORY = """
first = board.bookmarks.add("runbook", "https://example.com/swordfish")
noted = board.bookmarks.annotate(first.id[:8], "Ask for marlin")
second = board.bookmarks.add("old wiki", "https://example.com/wiki")
removed = board.bookmarks.remove(second)
def shown(page):
    return [[each.name, each.url, each.note] for each in page]
"""
KEPT = [["runbook", "https://example.com/swordfish", "Ask for marlin"]]


def test_it_imports_only_public_names():
    nodes = [n for f in EXAMPLE.rglob("*.py") for n in ast.walk(ast.parse(f.read_text()))]
    imported = {n.module for n in nodes if isinstance(n, ast.ImportFrom) and not n.level}
    ours = {module for module in imported if module.startswith("blackboard")}
    assert ours == {"blackboard", "blackboard.extend", "blackboard.projections"}
    assert not [n.attr for n in nodes if isinstance(n, ast.Attribute) and n.attr[0] == "_"]


def test_its_readme_shows_it_whole():
    shown = {e.file: e.code for e in examples(PAGES["examples/bookmarks/README.md"]) if e.file}
    files = [EXAMPLE / "pyproject.toml", *EXAMPLE.glob("blackboard_bookmarks/*.py")]
    assert shown == {str(file.relative_to(EXAMPLE.parent)): file.read_text() for file in files}


def test_the_reference_lists_every_name_of_the_seam():
    assert {*extend.__all__} == {name for name in public_api.EXTEND if "." not in name}


def test_in_python_and_in_the_past(plugged):
    plugged(STORY)
    assert plugged("shown(board.bookmarks.list())") == KEPT
    assert plugged("shown(board.bookmarks.list(by='bob'))") == []
    assert plugged("[board.get(first.id) == noted, removed.status]") == [True, "removed"]
    assert plugged("shown(board.at(first.position).bookmarks.list())") == [[*KEPT[0][:2], ""]]
    assert plugged("import asyncio; shown(asyncio.run(board.bookmarks.list.aio()))") == KEPT
    assert plugged("[e.text for e in board.events('bookmarks.runbook')]") == KEPT[0][1:]
    changes = (
        "[[d.kind, d.change, d.after] for d in board.diff(first.position, second.position - 1)]"
    )
    assert plugged(changes) == [["bookmark", "changed", {"note": "Ask for marlin"}]]
    assert '"runbook": "https://example.com/swordfish"' in plugged("board.orient().text")

    head = plugged("board.head()")
    assert plugged("refusal(board.bookmarks.add, 'runbook', 'x')").startswith("conflict: You have")
    assert plugged("refusal(board.bookmarks.annotate, second, 'x')").startswith("conflict")
    assert plugged("refusal(board.bookmarks.add, 'a', '')").startswith("invalid: `url`")
    assert plugged("refusal(board.at(1).bookmarks.add, 'a', 'b')").startswith("denied")
    assert plugged("board.bookmarks.remove(second) == removed and board.head()") == head

    plugged("once = lambda url: board.bookmarks.add('once', url, idempotency_key='k')")
    assert plugged("once('a') == once('a')")
    assert "for a different request" in plugged("refusal(once, 'b')")


def test_its_guard_lets_one_of_many_writers_win(plugged, tmp_path):
    """On JetStream each has a home of its own, so no host's lock makes them take turns."""
    won = plugged(
        """
        import os, threading
        from concurrent.futures import ThreadPoolExecutor
        board.observe("a", "The key joins first")
        keys, writers, ready = board._session.writer.keyring.folder, [], threading.Barrier(4)
        for number in range(4):
            os.environ["BLACKBOARD_HOME"] = f"{folder}/{number}"
            writers.append(Board.open(location, agent="ann", keys=keys))
        def add_all(writer):
            with writer:
                ready.wait()
                return sum(not refusal(writer.bookmarks.add, f"n{n}", "u") for n in range(10))
        [sum(ThreadPoolExecutor(4).map(add_all, writers)), len(board.bookmarks.list())]
        """,
        folder=str(tmp_path),
    )
    assert won == [10, 10]


def test_in_the_shell(plugged, board):
    def shell(*words):
        return plugged("shell(*words)", words=[*words, "--board", board.location, "--agent", "ann"])

    added = json.loads(shell("bookmarks", "add", "runbook", "https://example.com", "--json")[1])
    assert "Read it" in shell("bookmarks", "annotate", added["id"][:6], "Read it")[1]
    assert "runbook" in shell("bookmarks", "list", "--by", "ann")[1]
    assert "Read it" not in shell("bookmarks", "list", "--at", added["position"])[1]
    assert shell("bookmarks", "add", "runbook", "again")[0] == 4
    assert "Links that agents keep" in plugged("shell('--help')")[1]
    assert "annotate" in plugged("shell('bookmarks', '--help')")[1]
    assert "none of your bookmarks" in plugged("shell('bookmarks', 'add', '--help')")[1]


def test_in_sql(plugged):
    plugged(STORY)
    plugged("rows = lambda query: board.sql(query).fetchall()")
    assert plugged("rows(\"select name, url, note from bookmarks where status = 'kept'\")") == KEPT
    assert plugged("rows(f'select note from bookmarks_at({first.position})')") == [[""]]
    assert plugged("rows('select count(*) from bookmarks_history')") == [[4]]


def test_erasure_takes_the_later_content_too(plugged, board):
    plugged(STORY)
    plugged("board.sql('from bookmarks_history').fetchall()")
    remaining = plugged("board.erase(first, reason='It was private').remaining")
    assert plugged("shown(board.bookmarks.list())") == [["runbook", "", ""]]
    assert plugged("shown(board.at(second.position - 1).bookmarks.list())") == [["runbook", "", ""]]
    seen = plugged("repr([list(board.events()), board.sql('from bookmarks_history').fetchall()])")
    assert "wiki" in seen and "swordfish" not in seen and "marlin" not in seen
    assert plugged("board.verify().ok")
    assert "Erase the record again" not in (remaining or "")
    if not board.location.startswith("nats:"):
        stored = b"".join(f.read_bytes() for f in Path(board.location).rglob("*") if f.is_file())
        assert b"wiki" in stored and b"swordfish" not in stored and b"marlin" not in stored


def test_an_export_carries_it_even_through_a_process_without_it(plugged, board, tmp_path):
    plugged(STORY)
    plugged("board.export(file).position", file=str(tmp_path / "with.jsonl"))
    board.export(tmp_path / "without.jsonl")
    for name in ("with", "without"):
        copied = """
            with Board.from_export(f"{place}.jsonl", place) as copy:
                found = [shown(copy.bookmarks.list()), copy.status().digest]
            found
        """
        assert plugged(copied, place=str(tmp_path / name)) == [KEPT, board.status().digest]


async def converse(connection):
    async with connection as client:
        [tool] = [each for each in (await client.list_tools()).tools if each.name == "bookmarks"]
        assert "annotate(id, note)" in tool.description

        async def call(tool="bookmarks", failing=False, **arguments):
            result = await client.call_tool(tool, arguments)
            assert is_error(result) == failing, result.content[0].text
            return result.content[0].text

        added = json.loads((await call(action="add", name="mcp", url="u")).splitlines()[1])
        await call(action="annotate", id=added["id"], note="From a model")
        assert "From a model" in await call(limit=5)
        assert "A good call" in await call(failing=True, action="add", name="no url")
        assert "## Your bookmarks" in await call("orient")


def test_over_http_and_mcp(board, site, run):
    def bearer(*limits):
        secret = run(board.location, "tokens", "add", "--agent", "ann", *limits).out.strip()
        return {"authorization": f"Bearer {secret}"}

    full, reading, limited = bearer(), bearer("--read-only"), bearer("--topics", "bookmarks.a.>")
    words = ["-m", "blackboard", "serve", "--port", "0", "--json", "--board", board.location]
    env = {**os.environ, "PYTHONPATH": str(site)}
    with subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, env=env) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:

                def post(token, verb, **arguments):
                    return http.post(f"/v1/bookmarks/{verb}", json=arguments, headers=token)

                inside = post(limited, "add", name="a.one", url="u").json()
                outside = post(full, "add", name="b", url="u").json()
                assert post(limited, "annotate", id=inside["id"], note="n").json()["note"] == "n"
                assert post(reading, "list").json()["total"] == 2
                assert post(reading, f"list?at={inside['position']}").json()["items"] == [inside]
                refused = [
                    post(full, "add", name="b", url="u"),
                    post(reading, "remove", id=inside["id"]),
                    post(limited, "add", name="b", url="u"),
                    post(limited, "list"),
                    post(limited, "remove", id=outside["id"]),
                ]
                assert [each.status_code for each in refused] == [409, 403, 403, 403, 404]
                described = http.get("/openapi.json").json()
            operation = described["paths"]["/v1/bookmarks/add"]["post"]
            body = operation["requestBody"]["content"]["application/json"]["schema"]
            assert body["required"] == ["name", "url"]
            assert "Where it leads" in json.dumps(operation["responses"])
            anyio.run(converse, over_http(f"{url}/mcp", full))
        finally:
            server.kill()


@pytest.mark.parametrize(
    "location", ["embedded", pytest.param("jetstream", marks=pytest.mark.slow)], indirect=True
)
def test_over_mcp_on_standard_streams(board, site, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site))
    anyio.run(converse, over_stdio("mcp", "--board", board.location, "--agent", "ann"))
