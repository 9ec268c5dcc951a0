"""A session over HTTP."""

import json
from contextlib import contextmanager

from httpx_sse import connect_sse

from tests.support.waiting import wait_until


class Session:
    def __init__(self, api, user="owner", *, app="bank", existing=None, **fields):
        self.api, self.user, self.app = api, user, app
        sessions = f"/api/apps/{app}/users/{user}/sessions"
        self.id = existing or api.post(sessions, json=fields).raise_for_status().json()["id"]
        self.url = f"{sessions}/{self.id}"

    def get(self, route="", **params):
        return self.api.get(self.url + route, params=params).raise_for_status().json()

    def post(self, route, **body):
        return self.api.post(self.url + route, json=body or None)

    def send(self, text, **fields):
        response = self.post("/messages", text=text, **fields)
        assert response.status_code == 202, response.text
        return response.json()

    def request(self, *parts, **fields):
        message = {"role": "user", "parts": [{"text": p} if isinstance(p, str) else p for p in parts]}
        return {
            "appName": self.app,
            "userId": self.user,
            "sessionId": self.id,
            "newMessage": message,
            **fields,
        }

    def try_run(self, *parts, **fields):
        return self.api.post("/api/run", json=self.request(*parts, **fields))

    def run(self, *parts, **fields):
        response = self.try_run(*parts, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    @contextmanager
    def run_sse(self, *parts, **fields):
        with connect_sse(self.api, "POST", "/api/run_sse", json=self.request(*parts, **fields)) as source:
            yield (json.loads(frame.data) for frame in source.iter_sse() if frame.data)

    @contextmanager
    def follow(self, headers=(), **params):
        with connect_sse(
            self.api, "GET", f"{self.url}/events", params=params, headers=dict(headers)
        ) as source:
            yield (frame for frame in source.iter_sse() if frame.data)

    def reaches(self, state):
        wait_until(lambda: self.get("/status") == {"state": state}, f"the session to be {state}")

    def texts(self):
        return [text for event in self.get()["events"] if (text := text_of(event))]

    def approvals(self, api):
        return [each for each in api.get("/api/approvals").json() if each["sessionId"] == self.id]


def parts_of(events, kind):
    return [
        part[kind] for event in events for part in event.get("content", {}).get("parts", ()) if kind in part
    ]


def text_of(*events):
    return "".join(parts_of(events, "text"))


def response_to(call, **response):
    return {"functionResponse": {"id": call["id"], "name": call["name"], "response": response}}
