import pytest
from support.relay import Relay
from support.thin import token_for

from blackboard import Board


@pytest.fixture
def thin(served):
    with Board.open(served.url, token=token_for(served, "scout", "judge")) as board:
        yield board


@pytest.fixture
def relay(served):
    with Relay(served.url) as relay:
        yield relay


@pytest.fixture
def relayed(served, relay):
    """A thin client whose calls pass through `relay`."""
    with Board.open(relay.url, token=token_for(served, "scout")) as board:
        yield board
