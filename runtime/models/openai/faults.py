"""Classifies a provider's errors: the message, whether to retry, and whether the request was too long."""

import json
import re
import time
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal

import httpx

from runtime.jsondata import to_json

Setting = Literal["base_url", "api_key", "model"]

MAX_DETAIL = 4000
OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum (?:context|prompt|model) length"
    r"|(?:exceeds?|exceeded|greater than|larger than|overflows) [^.]{0,40}"
    r"context[ _](?:length|size|window|limit)"
    r"|context (?:length|size|window) (?:has been exceeded|exceeded|of only)"
    r"|range of input length|(?:prompt|input) (?:is )?too long|input token count .{0,20}exceeds"
    r"|reduce the length of the messages",
    re.IGNORECASE,
)
WINDOW = re.compile(
    r'"n_ctx":(\d+)|(\d+) maximum'
    r"|(?:(?:context|prompt|model) (?:length|size) (?:is |of (?:only )?|\()"
    r"|should be \[1, ?|allowed \()(\d+)",
    re.IGNORECASE,
)
PERMANENT = re.compile(r"insufficient_quota|invalid_request_error")
BAD_KEY = re.compile(
    r"(?:invalid|incorrect|valid) api[ _]key|api[ _]key[ _](?:not valid|invalid)", re.IGNORECASE
)


@dataclass(eq=False)
class Fault(Exception):
    """One failed attempt. `what` completes the sentence "The provider …"."""

    what: str
    detail: str = ""  # in the provider's words, so it may quote the key
    check: tuple[Setting, ...] = ()
    transient: bool = False
    retry_after: float | None = None
    overflow: bool = False
    window: int | None = None


def http_fault(response: httpx.Response) -> Fault:
    status = response.status_code
    try:
        body = json.loads(response.content)
    except (ValueError, RecursionError):
        body = "" if response.text.lstrip().startswith("<") else response.text
    fault = _classify(f"answered HTTP {status}", status, body)
    fault.retry_after = _retry_after(response.headers)
    return fault


def reported_fault(body: Any) -> Fault:
    """An error in the body of an HTTP 200 response. It may include a status code of its own."""
    error = body.get("error", body) if isinstance(body, dict) else None
    codes = [str(error.get(key)) for key in ("code", "status_code")] if isinstance(error, dict) else []
    status = next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), None)
    return _classify("reported an error", status, body)


def _classify(what: str, status: int | None, body: Any) -> Fault:
    detail, body_text = _message(body)[:MAX_DETAIL], to_json(body)[:MAX_DETAIL]
    if status == 401 or (status == 400 and BAD_KEY.search(body_text)):
        # No detail: providers quote parts of the key here.
        return Fault(f"refused the API key (HTTP {status})", check=("api_key",))
    if status == 403:
        return Fault(what, detail, check=("api_key", "model"))
    if status is not None and (status in (404, 405) or status < 400):
        return Fault(what, detail, check=("base_url", "model"))
    if status == 413 or (status != 429 and OVERFLOW.search(body_text)):
        found = WINDOW.search(body_text)
        window = int("".join(found.groups(""))) if found else None
        return Fault("found the request too long", detail, overflow=True, window=window)
    if status is None:
        return Fault(what, detail, transient=not PERMANENT.search(body_text))
    transient = status in (408, 429) or status >= 500
    return Fault(what, detail, transient=transient and "insufficient_quota" not in body_text)


def _message(body: Any) -> str:
    match body:
        case str():
            return body
        case list():
            return "; ".join(map(_message, body))
        case {"msg": str(message), "loc": list(location)}:
            return f"{'.'.join(map(str, location))}: {message}"
        case {"message": str(message), "metadata": {"raw": str(upstream)}}:
            return f"{message}: {upstream}"
        case dict():
            for key in ("message", "error", "detail"):
                if body.get(key):
                    return _message(body[key])
    return to_json(body)


def _retry_after(headers: httpx.Headers) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", headers.get(name, "")):
            return float(headers[name]) * scale
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0, mktime_tz(date) - time.time()) if date else None
