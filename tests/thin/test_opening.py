"""Addresses, tokens and their limits, and what a server will run."""

import json
import os
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpcore
import pytest
from support.relay import Relay
from support.thin import token_for

from blackboard import Board, Conflict, Denied, Invalid, NotFound, Unavailable
from blackboard.features.access.verbs.tokens import Tokens
from blackboard.interfaces.http import openapi
from blackboard.kernel.write.internal import Internal
from blackboard.kernel.write.session import caused_by
from blackboard.log import locate
from blackboard.remote import answers, tries, wire

ONE_WRITE = """
import sys
from blackboard import Board
with Board.open() as board:
    board.observe("a", "From afar")
print([name for name in ("duckdb", "nats", "starlette") if name in sys.modules])
"""


def test_a_cold_write_is_two_requests_and_leaves_nothing_on_disk(served, relay, tmp_path):
    (home := tmp_path / "home").mkdir()
    environment = {"BLACKBOARD": relay.url, "BLACKBOARD_TOKEN": token_for(served, "scout")}
    environment |= {"HOME": str(home), "TMPDIR": str(home), "PATH": os.environ["PATH"]}
    said = subprocess.check_output([sys.executable, "-c", ONE_WRITE], cwd=home, env=environment)
    assert (said, relay.seen, [*home.iterdir()]) == (b"[]\n", ["hello", "observe"], [])
    assert [each.agent for each in served.board.events("a")] == ["scout"]


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("http://board.example:8000", "Use https"),
        ("https://me:bb_secret@board.example", "no login"),
        ("https://board.example/?token=bb_secret", "no login"),
        ("https://board.example:bb_secret", "malformed"),
        ("https:/board.example", "malformed"),
    ],
)
def test_an_unsafe_address_is_refused_and_not_quoted(address, said):
    with pytest.raises(Invalid, match=said) as error:
        locate.resolve(address)
    assert "bb_secret" not in str(error.value)


def test_options_and_tokens_get_a_clear_answer(served, tmp_path):
    token = token_for(served, "scout", "judge")
    with Board.open(served.url + "/", token=token, create=True) as board:
        assert (board.agent, board.location) == ("scout", served.url)
        assert board.status().location == served.url
        assert token not in repr(board) + repr(board._session)
    with Board.open(served.url, token=token, agent="judge") as board:
        assert board.publish("a.b", {}).agent == "judge"
    for options, kind, said in [
        ({"agent": "owner"}, Denied, "scout, judge, and not as owner"),
        ({"closed": True}, Conflict, "is open"),
        ({"keys": tmp_path}, Invalid, "`keys`"),
        ({"token": None}, Denied, "BLACKBOARD_TOKEN"),
        ({"token": "bb_secret"}, Denied, "does not know this token"),
        ({"token": "bb_secret\r\nx: y"}, Denied, "this is none"),
    ]:
        with pytest.raises(kind, match=said) as error:
            Board.open(served.url, **{"token": token, **options})
        assert "bb_secret" not in str(error.value)


def test_a_redirect_is_not_followed_and_an_absent_server_is_named(served, relay):
    relay.fate = lambda name: 307
    with pytest.raises(Invalid, match="redirects"):
        Board.open(relay.url, token="any")
    assert relay.seen == ["hello"]
    relay.fate = lambda name: 502
    with tries.patience(0.1), pytest.raises(Unavailable, match=f"{relay.url} is unavailable"):
        Board.open(relay.url, token="any")


def test_a_certificate_must_be_trusted(served, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=board -addext"
    files = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *words.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Relay(served.url, tls=tls) as relay:
        with pytest.raises(Denied, match="not trusted"):
            Board.open(relay.url, token=token_for(served, "scout"))
        assert relay.seen == []
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with Board.open(relay.url, token=token_for(served, "scout")) as board:
            task = board.tasks.add("Fix it")
            assert board.tasks.claim_next(wait=5).task.id == task.id


def test_a_read_only_token_writes_nothing(served):
    head = served.board.observe("a", "Seen").position
    with Board.open(
        served.url, token=token_for(served, "viewer", read_only=True), run="r"
    ) as board:
        assert board.recall("Seen")[0].position == head
        for write in (
            lambda: board.publish("a", {}),
            lambda: board.state.update("n", str),
            lambda: board.observe_many([{"topic": "a", "text": "x"}]),
            lambda: board.tasks.claim_next(wait=60),
        ):
            with pytest.raises(Denied, match="read-only"):
                write()
    assert served.board.head() == head


def test_a_token_keeps_to_its_topics_in_every_kind_of_call(served):
    other = served.board.observe("payroll", "Secret")
    with Board.open(served.url, token=token_for(served, "scout", topics=["scout.>"])) as board:
        own = board.observe("scout.a", "Seen")
        assert board.observe("scout.a", "Again", supports=(own.id,)).supports
        assert board.at(own.position).events("scout.>")[0].id == own.id
        assert next(board.watch("scout.>", after=0)).id == own.id
        with caused_by(other.id):
            assert board.publish("scout.a", {}).cause is None
        for call in (
            board.events,
            board.tasks.list,
            lambda: board.sql("from events"),
            lambda: next(board.watch(after=0)),
            lambda: board.state.update("n", str),
            lambda: board.observe_many([{"topic": "payroll", "text": "x"}]),
        ):
            with pytest.raises(Denied):
                call()
        for call in (
            lambda: board.at(own.position).get(other),
            lambda: board.observe_many([{"topic": "scout.a", "text": "x", "supports": [other]}]),
        ):
            with pytest.raises(NotFound):
                call()


def test_revoking_a_token_ends_its_watch(served):
    secret, token = served.tokens.add("scout", read_only=True, topics=[])
    with Board.open(served.url, token=secret) as board, ThreadPoolExecutor() as threads:
        heard = threads.submit(next, board.watch())
        time.sleep(0.1)
        served.tokens.revoke(token.id)
        served.board.publish("a", {})
        with pytest.raises(Denied):
            heard.result(10)


def test_a_teams_token_is_its_first_agents_to_an_earlier_release(served, run):
    words = ["tokens", "add", "--agent", "scout", "--agent", "owner", "--json"]
    [made] = run(served.board.location, *words).lines
    [file] = Tokens(served.board)._folder.iterdir()
    stored = json.loads(file.read_text())
    assert (stored["agent"], stored.pop("agents")) == ("scout", ["scout", "owner"])
    with Board.open(served.url, token=made["token"]) as board, pytest.raises(Denied):
        board.webhooks.list()
    with Board.open(served.url, token=made["token"], agent="owner") as board:
        assert board.webhooks.list() == []
    file.write_text(json.dumps(stored))  # as an earlier release wrote it
    Board.open(served.url, token=made["token"]).close()
    with pytest.raises(Denied):
        Board.open(served.url, token=made["token"], agent="owner")


def test_a_server_runs_only_what_is_listed(served):
    def post(name, protocol=wire.PROTOCOL, **arguments):
        headers = {"authorization": f"Bearer {token_for(served, 'scout')}"}
        headers[wire.PROTOCOL_HEADER] = str(protocol)
        body = json.dumps({"id": "0" * 32, "agent": "scout", "arguments": arguments}).encode()
        url = served.url + wire.PREFIX + name
        return json.loads(httpcore.request("POST", url, headers=headers, content=body).content)

    assert post("head")["result"] == served.board.head()
    assert "Upgrade" in post("head", wire.PROTOCOL + 1)["error"]["hint"]
    for name in ("compact", "close", "watch", "tasks.context", "blackboard.remote.forms:as_of"):
        assert "has no call" in post(name)["error"]["message"]
    unlisted = {wire.TAG: "colorsys:rgb_to_hls", "v": {}}
    assert "takes no" in post("get", id=unlisted)["error"]["message"]
    assert wire.PREFIX not in json.dumps(openapi.description()["paths"])
    for name in answers._internal_names():
        found = answers._served(name)
        assert isinstance(found, Internal) and found.name == name and found.verb.adapter
