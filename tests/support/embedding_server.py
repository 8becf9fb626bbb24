"""An OpenAI-compatible embeddings endpoint on loopback. Its model knows a few subjects, each by several words."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SUBJECTS = [{"basket", "cart", "trolley"}, {"login", "password", "credentials"}, {"slow", "sluggish", "latency"}]


def vector_of(text):
    words = re.findall(r"\w+", text.lower())
    return [float(sum(word in subject for word in words)) for subject in SUBJECTS] + [0.1]


def embeddings(texts, vector_of=vector_of):
    """The last text comes first, as the format allows."""
    data = [{"object": "embedding", "index": at, "embedding": vector_of(text)} for at, text in enumerate(texts)]
    return 200, {}, {"object": "list", "data": data[::-1]}


def as_gemini(request):
    """It leaves out an index of 0."""
    status, headers, body = embeddings(request["input"])
    del body["data"][-1]["index"]
    return status, headers, body


def as_voyage(request):
    if request.get("encoding_format", "base64") != "base64":
        return 400, {}, {"detail": "Value 'float' supplied for argument 'encoding_format' is not valid"}
    return embeddings(request["input"])


def as_dashscope(request):
    if len(request["input"]) > 10:
        return 400, {}, {"error": {"message": "batch size is invalid, it should not be larger than 10."}}
    return embeddings(request["input"])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"path": self.path, "authorization": self.headers["Authorization"]})
        answer = self.server.script.pop(0) if self.server.script else self.server.vendor(request)
        if not (reply := answer(request["input"]) if callable(answer) else answer):
            return
        status, headers, body = reply
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class EmbeddingServer(ThreadingHTTPServer):
    """`script` holds the next answers: (status, headers, body), or a function from the texts to that."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.script, self.closing = [], [], threading.Event()
        self.vendor = lambda request: embeddings

    def texts(self):
        return [text for request in self.requests for text in request["input"]]

    def silence(self, texts):
        self.closing.wait()


@contextmanager
def embedding_server():
    with EmbeddingServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
