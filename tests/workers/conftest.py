import socket

import pytest


@pytest.fixture
def no_server():
    """An address of the test's own, at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
