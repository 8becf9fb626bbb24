"""A scripted model on loopback, for the real claude, codex, opencode and gemini programs.

The request's path picks the dialect. The script is a function from a `Request` to a step:

    {"text": "Done."}                            a final answer
    {"result": {"grade": "A", ...}}              a structured answer, in the way that the program asked for it
    {"shell": "ls"}                              a call of the program's shell tool
    {"tool": "Write", "input": {...}}            a call of any tool
    {"status": 429, "message": "Slow down."}     an HTTP error, which may also have "headers" and a whole "body"
    {"breaks": 529}                              a stream that starts well, and then carries that error
    {"breaks": "cut"}                            a stream that starts well, and whose connection is then lost
    {"breaks": "silence"}                        no answer, for as long as the server runs

A step may also have "model", the id that the reply claims, and "tokens", what it claims to have used.
For gemini, "finish" is the reason with which the reply ends.
"""

import itertools
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

SHELL_TOOLS = {"Bash": "command", "bash": "command", "exec_command": "cmd", "run_shell_command": "command"}
# What the services really say, where the status alone would mislead.
SPEND_LIMIT = {
    "status": 400,
    "message": "You have reached your specified API usage limits. You will regain access on 2099-01-01 at 00:00 UTC.",
}
SPEND_CAP = {
    "status": 429,
    "body": {"error": {"type": "usage_limit_reached", "message": "The usage limit has been reached"}},
    "headers": {"x-codex-rate-limit-reached-type": "workspace_owner_usage_limit_reached"},
}
NO_QUOTA_AT_ALL = {
    "status": 429,
    "message": "You exceeded your current quota, please check your plan and billing details.\n* Quota exceeded for "
    "metric: generativelanguage.googleapis.com/generate_content_free_tier_requests, limit: 0, model: gemini-2.5-pro\n"
    "Please retry in 25.465784708s.",
}
# The Anthropic type, the OpenAI code and the Google status.
ERROR_NAMES = {
    400: ("invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT"),
    401: ("authentication_error", "invalid_api_key", "UNAUTHENTICATED"),
    404: ("not_found_error", "model_not_found", "NOT_FOUND"),
    429: ("rate_limit_error", "rate_limit_exceeded", "RESOURCE_EXHAUSTED"),
    500: ("api_error", "server_error", "INTERNAL"),
    529: ("overloaded_error", "server_error", "UNAVAILABLE"),
}


class Tokens(NamedTuple):
    fresh: int = 1000
    cached: int = 200
    output: int = 50
    cache_write: int = 0
    cache_write_for_an_hour: int = 0


class Request(NamedTuple):
    dialect: str
    model: str
    body: dict

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def role(self):
        return "critic" if "# Review one change" in self.text else "build"

    @property
    def tools(self):
        """What the model is offered, by name."""
        groups = [tool.get("functionDeclarations", [tool.get("function", tool)]) for tool in self.body.get("tools", [])]
        return {tool.get("name", tool.get("type")): tool for group in groups for tool in group}

    @property
    def turn(self):
        """How many tool calls the conversation has had answered."""
        marks = '"type": "tool_result"', '_call_output"', '"functionResponse"', '"role": "tool"'
        return sum(self.text.count(mark) for mark in marks)


def diligent(request):
    """A builder that adds a file named after its bead, and critics that give an A."""
    if request.role == "critic":
        return {"result": {"grade": "A", "rationale": "It does what was asked."}}
    if request.turn == 0:
        return {"shell": 'echo "$GRID_BEAD_ID" > "$GRID_BEAD_ID.txt"'}
    return {"text": "Added the file."}


class ModelServer(ThreadingHTTPServer):
    """It is also the programs' proxy, and forwards nothing: `strays` lists whatever they tried to reach elsewhere."""

    def __init__(self, script=diligent):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests, self.strays = script, [], []
        self.numbers, self.closing = itertools.count(1), threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def asked(self, role):
        return [request for request in self.requests if request.role == role]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # A program that is stopped hangs up.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if not self.path.startswith("/"):
            self.server.strays.append(self.path)
        self.close_connection = True
        self.reply(404, "")

    do_HEAD = do_CONNECT = do_GET

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = self.path.partition("?")[0]
        dialect = next((name for name in DIALECTS if path.startswith("/") and path.endswith(name)), None)
        if dialect is None:
            return self.do_GET()
        body = json.loads(content)
        request = Request(dialect, body.get("model") or path.rpartition("/")[2].partition(":")[0], body)
        self.server.requests.append(request)
        number = next(self.server.numbers)
        step = _spelled_out(self.server.script(request), request)
        if status := step.get("status"):
            body = step.get("body") or _error(dialect, status, step.get("message"))
            return self.reply(status, json.dumps(body), step.get("headers"))
        if (breaks := step.get("breaks")) == "silence":
            self.close_connection = True
            return self.server.closing.wait()
        step = {"text": "Half"} | step
        events = DIALECTS[dialect](step, step.get("model", request.model), step.get("tokens", Tokens()), number)
        if breaks:
            events = events[:-2] or events[:1]
            events += [] if breaks == "cut" else [_error(dialect, breaks)]
        stream = "".join(
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in events
        )
        if breaks == "cut":
            self.close_connection = True
            return self.reply(200, stream, {"content-type": "text/event-stream", "content-length": len(stream) + 999})
        return self.reply(200, stream, {"content-type": "text/event-stream", **step.get("headers", {})})

    def reply(self, status, text, headers=None):
        self.send_response(status)
        usual = {"content-type": "application/json", "content-length": len(text.encode())}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _spelled_out(step, request):
    if "shell" in step:
        tool = next((name for name in SHELL_TOOLS if name in request.tools), "Bash")
        return step | {"tool": tool, "input": {SHELL_TOOLS[tool]: step["shell"]}}
    if "result" in step and "StructuredOutput" in request.tools:
        return step | {"tool": "StructuredOutput", "input": step["result"]}
    return step | {"text": json.dumps(step["result"])} if "result" in step else step


def _error(dialect, status, message=None):
    anthropic, openai, google = ERROR_NAMES[status]
    message = message or f"scripted {status}"
    if dialect == "/messages":
        return {"type": "error", "error": {"type": anthropic, "message": message}}
    if dialect == ":streamGenerateContent":
        return {"error": {"code": status, "status": google, "message": message}}
    return {"error": {"type": openai, "code": openai, "message": message}}


def _anthropic(step, model, tokens, number):
    if "tool" in step:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": step["tool"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step["input"])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["text"]}
    usage = {"input_tokens": tokens.fresh, "cache_read_input_tokens": tokens.cached, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "content": []}
    reason = "tool_use" if "tool" in step else "end_turn"
    written = {
        "ephemeral_5m_input_tokens": tokens.cache_write,
        "ephemeral_1h_input_tokens": tokens.cache_write_for_an_hour,
    }
    usage |= {"cache_creation_input_tokens": sum(written.values()), "cache_creation": written}
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "usage": {"output_tokens": tokens.output}, "delta": {"stop_reason": reason}},
        {"type": "message_stop"},
    ]


def _openai_responses(step, model, tokens, number):
    if "tool" in step:
        item = {"type": "function_call", "call_id": f"call_{number}", "name": step["tool"]}
        item |= {"arguments": json.dumps(step["input"])}
    else:
        item = {"type": "message", "role": "assistant", "id": f"msg_{number}"}
        item |= {"content": [{"type": "output_text", "text": step["text"]}]}
    usage = {"input_tokens": tokens.fresh + tokens.cached, "input_tokens_details": {"cached_tokens": tokens.cached}}
    usage |= {"output_tokens": tokens.output, "total_tokens": sum(tokens)}
    response = {"id": f"resp_{number}", "model": model}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


def _openai_chat(step, model, tokens, number):
    if "tool" in step:
        function = {"name": step["tool"], "arguments": json.dumps(step["input"])}
        delta = {"tool_calls": [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}]}
    else:
        delta = {"content": step["text"]}
    usage = {"prompt_tokens": tokens.fresh + tokens.cached, "prompt_tokens_details": {"cached_tokens": tokens.cached}}
    usage |= {"completion_tokens": tokens.output, "total_tokens": sum(tokens)}
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if "tool" in step else "stop"}
    return [{"id": f"chat_{number}", "model": model, "choices": [choice], "usage": usage}]


def _gemini(step, model, tokens, number):
    part = {"functionCall": {"name": step["tool"], "args": step["input"]}} if "tool" in step else {"text": step["text"]}
    usage = {"promptTokenCount": tokens.fresh + tokens.cached, "cachedContentTokenCount": tokens.cached}
    usage |= {"candidatesTokenCount": tokens.output, "totalTokenCount": sum(tokens)}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": step.get("finish", "STOP")}
    return [{"candidates": [candidate], "usageMetadata": usage, "modelVersion": model, "responseId": f"resp_{number}"}]


DIALECTS = {
    "/messages": _anthropic,
    "/responses": _openai_responses,
    "/chat/completions": _openai_chat,
    ":streamGenerateContent": _gemini,
}
