"""The replies that the fake provider can give, and the ones it gives by default."""

import json
import re
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field

GREETING = "Hello! How can I help?"
CALL = re.compile(r"call\s+([\w.-]+)\s*")
SEPARATOR = re.compile(r"\s*(;|then\b)?\s*")


class Gate:
    """Holds replies back until `release()`, from any thread. `reached` is set once one waits."""

    def __init__(self):
        self.reached = threading.Event()
        self.released = Future()
        self.released.set_running_or_notify_cancel()  # so that a client that leaves cannot cancel it

    def release(self):
        if not self.released.done():
            self.released.set_result(None)


@dataclass
class Call:
    name: str
    arguments: str
    id: str | None = None
    fields: dict = field(default_factory=dict)


@dataclass
class Reply:
    """A model's reply. It is sent in steps: each thought, then each piece, then each call."""

    pieces: tuple = ()
    calls: tuple = ()
    thoughts: tuple = ()
    delay: float = 0  # seconds before each step
    finish_reason: str | None = None  # by default "tool_calls" or "stop"
    usage: tuple | bool = True  # (prompt, output) tokens; True counts them; False sends none
    silent_after: int | None = None  # wait after this many steps, for `gate` or until the client leaves
    gate: Gate | None = None  # given alone, it holds the reply before its first step
    cut_after: int | None = None  # drop the connection after this many steps


@dataclass
class Raw:
    """An HTTP response as it is given: its chunks are sent `delay` seconds apart, and wait at each `Gate`."""

    chunks: object
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)
    delay: float = 0


def say(*pieces, **options):
    """Text in the given pieces. The options are the fields of `Reply`."""
    return Reply(pieces=pieces, **options)


def stall(*pieces, gate=None, **options):
    """The pieces, then silence."""
    return Reply(pieces=pieces, silent_after=len(pieces), gate=gate, **options)


def cut(*pieces, **options):
    """The pieces, then a dropped connection."""
    return Reply(pieces=pieces, cut_after=len(pieces), **options)


def call(name, arguments=None, *, id=None, **fields):
    """One tool call. Arguments given as a string are sent as they are, so they can be cut or malformed."""
    return Call(name, arguments if isinstance(arguments, str) else json.dumps(arguments or {}), id, fields)


def calls(*tool_calls, **options):
    return Reply(calls=tool_calls, **options)


def http_error(status, message="The provider failed.", *, retry_after=None, code=None):
    headers = {} if retry_after is None else {"Retry-After": retry_after}
    return json_reply({"error": {"message": message, "code": code}}, status, headers)


def json_reply(body, status=200, headers=None):
    return Raw([json.dumps(body).encode()], status, "application/json", headers or {})


def words(text):
    return re.findall(r"\s*\S+", text)


def default_reply(request):
    """Obey the last user message. The reply depends on nothing but the request."""
    rounds, command = _read_rounds(request.user_text.strip())
    if request.rounds < len(rounds):
        return calls(*rounds[request.rounds])
    match command.split(maxsplit=1):
        case ["say", text]:
            return say(*words(text))
        case ["stall", *text]:
            return stall(*words("".join(text)))
        case ["fail", status] if status.isdigit():
            return http_error(int(status), retry_after=0)
        case ["count", numbers] if match := re.fullmatch(r"(\d+)(?:\s+(\d*\.?\d+))?", numbers):
            pieces = words(" ".join(str(n + 1) for n in range(int(match[1]))))
            return say(*pieces, delay=float(match[2] or 0))
    if request.results:
        return say("Results: ", "; ".join(request.results))
    return say(*words(GREETING))


def _read_rounds(text):
    """The rounds of calls that the text starts with, and the rest of it."""
    rounds, position, separator = [], 0, "then"
    while separator and (found := CALL.match(text, position)):
        position = found.end()
        if text.startswith("{", position):
            try:
                position = json.JSONDecoder().raw_decode(text, position)[1]
            except ValueError:
                position = len(text)
        if separator == "then":
            rounds.append([])
        rounds[-1].append(call(found[1], text[found.end() : position] or "{}"))
        after = SEPARATOR.match(text, position)
        position, separator = after.end(), after[1]
    return rounds, text[position:]
