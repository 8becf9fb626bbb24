import pytest
from support.embedding_server import as_dashscope, as_gemini, as_voyage, embedding_server, embeddings, vector_of

from gridstation.base.errors import GridError
from gridstation.config import Duration, SearchConfig
from gridstation.config.reading import parse_config
from gridstation.search.endpoint import Endpoint

BUSY = (429, {"Retry-After": "0"}, {"error": {"message": "Rate limit reached"}})


@pytest.fixture
def server():
    with embedding_server() as server:
        yield server


def endpoint(server, **settings):
    return Endpoint(SearchConfig(**{"provider": "openai", "model": "m", "url": server.url} | settings), attempts=3)


def test_texts_go_in_batches_and_vectors_come_back_in_the_order_of_their_index(server):
    texts = ["cart " * number for number in range(1, 71)]
    assert endpoint(server).embed(texts) == [vector_of(text) for text in texts]
    assert [len(request["input"]) for request in server.requests] == [32, 32, 6]


@pytest.mark.parametrize(("vendor", "requests"), [(as_gemini, 2), (as_voyage, 2), (as_dashscope, 2 + 5)])
def test_each_vendors_own_ways_are_met(server, vendor, requests):
    server.vendor, texts = vendor, ["cart " * number for number in range(1, 41)]
    assert endpoint(server).embed(texts) == [vector_of(text) for text in texts]
    assert len(server.requests) == requests


def test_a_request_that_is_refused_at_any_size_is_given_up_with_the_endpoints_words(server):
    server.vendor = lambda request: (400, {}, {"error": "no such model"})
    with pytest.raises(GridError, match=r"400.*no such model"):
        endpoint(server).embed(["cart"] * 100)
    assert [len(request["input"]) for request in server.requests] == [32, 16, 8, 4, 2, 1]


@pytest.mark.parametrize("ending", ["", "/", "/embeddings"])
def test_the_request_carries_the_model_and_the_key(server, monkeypatch, ending):
    monkeypatch.setenv("FAKE_KEY", "sk-fake\n")
    endpoint(server, url=server.url + ending, key_env="FAKE_KEY").embed(["cart"])
    [request] = server.requests
    assert (request["path"], request["model"], request["authorization"]) == ("/v1/embeddings", "m", "Bearer sk-fake")


def test_a_missing_key_is_named_before_anything_is_sent(server):
    with pytest.raises(GridError, match="Set FAKE_KEY"):
        endpoint(server, key_env="FAKE_KEY").embed(["cart"])
    assert not server.requests


def test_a_refused_key_is_not_repeated_in_the_error(server, monkeypatch):
    monkeypatch.setenv("FAKE_KEY", "sk-fake")
    server.script = [(401, {}, {"error": {"message": "Incorrect API key: sk-fake"}})]
    with pytest.raises(GridError, match=r"401.*key: \[key\].*\nCheck the key in FAKE_KEY"):
        endpoint(server, key_env="FAKE_KEY").embed(["cart"])


def test_a_rate_limit_is_waited_out(server):
    server.script = [BUSY, BUSY]
    assert endpoint(server).embed(["cart"]) == [vector_of("cart")]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ([BUSY] * 3, "429.*Rate limit reached"),
        ([(429, {"Retry-After": "3600"}, {})], "Try again in 1h"),
        ([(404, {}, {"error": "no such model"})], "404.*no such model"),
        ([(200, {}, {"choices": []})], "did not answer with embeddings"),
        ([lambda texts: embeddings(texts[1:])], "did not give one vector each for 2 texts"),
        ([(200, {}, {"data": [{"index": 0, "embedding": [1]}] * 2})], "did not give one vector each"),
        ([None], "cannot be reached"),
    ],
)
def test_a_wrong_answer_is_explained_and_not_asked_for_again(server, script, message):
    server.script = list(script)
    with pytest.raises(GridError, match=message):
        endpoint(server).embed(["cart", "login"])
    assert len(server.requests) == len(script)


def test_a_silent_endpoint_is_given_up_on(server):
    server.script = [server.silence]
    with pytest.raises(GridError, match=r"did not answer within 0\.1s.*\n.*search\.timeout"):
        endpoint(server, timeout=Duration("0.1s")).embed(["cart"])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('provider = "opnai"', 'Did you mean "openai"'),
        ('provider = "openai"\nmodel = "m"', "search.url is missing"),
        ('provider = "openai"\nurl = "http://localhost/v1"', "search.model is missing"),
        ('provider = "openai"\nmodel = "m"\nurl = "localhost:11434"', "search.url is no web address"),
        ('provider = "openai"\nmodel = "m"\nurl = "http://localhost"\nkey_env = "sk-1"', "no variable's name"),
        ('url = "http://localhost/v1"', 'Set it to "openai"'),
    ],
)
def test_a_search_table_that_cannot_work_is_refused(table, message):
    with pytest.raises(GridError, match=message):
        parse_config(f"[search]\n{table}")
