"""Reads a request's JSON, within limits that keep any body cheap to handle."""

import json
from typing import Any

from django.http import HttpRequest
from ninja.parser import Parser

from agentsite.turns.actions import Refused, TooLarge
from runtime.errors import UnsavableState
from runtime.jsondata import MAX_DEPTH, require_json

MAX_VALUES = 500_000
MAX_KEY_LENGTH = 1000


class Malformed(Refused):
    status = 422


class BoundedParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        # Counted before parsing, which is the costly part. So those inside strings count too.
        if sum(map(request.body.count, (b",", b"[", b"{"))) > MAX_VALUES:
            raise TooLarge(
                f"The body has over {MAX_VALUES:,} commas and brackets. Send bulk data as inlineData."
            )
        try:
            return require_json(json.loads(request.body, object_hook=_with_short_keys), "body")
        except RecursionError:
            raise Malformed(f"The body is nested more than {MAX_DEPTH} levels deep.") from None
        except UnsavableState as error:
            raise Malformed(str(error)) from None
        except ValueError as error:
            raise Malformed(f"The body is not JSON: {error}") from None


def _with_short_keys(members: dict[str, Any]) -> dict[str, Any]:
    if any(len(key) > MAX_KEY_LENGTH for key in members):
        raise TooLarge(f"The body has a key of over {MAX_KEY_LENGTH:,} characters.")
    return members
