"""A program written for `adk api_server`, with ADK's own client and models. It runs in ADK's environment.

It prints what it saw, without ids and times, so that two servers can be compared.
"""

import asyncio
import json
import sys

import httpx
from google.adk.cli.api_server import RunAgentRequest
from google.adk.cli.conformance.adk_web_server_client import AdkWebServerClient
from google.adk.events import Event
from google.genai import types

BASE_URL, TOKEN = sys.argv[1:]
APP, USER = "bank", "owner"


def gist(event):
    return {
        "author": event.author,
        "partial": bool(event.partial),
        "text": "".join(part.text or "" for part in (event.content and event.content.parts) or ()),
        "calls": [call.name for call in event.get_function_calls()],
        "results": [result.response for result in event.get_function_responses()],
        "final": event.is_final_response(),
    }


async def status_of(request):
    try:
        await request
    except httpx.HTTPStatusError as error:
        return error.response.status_code
    return 200


async def main():
    seen, client = {}, AdkWebServerClient(BASE_URL)
    async with client._get_client() as http:
        http.headers["Authorization"] = f"Bearer {TOKEN}"
    session = await client.create_session(app_name=APP, user_id=USER, state={"a": 1})
    names = {"app_name": APP, "user_id": USER, "session_id": session.id}
    url = f"/apps/{APP}/users/{USER}/sessions/{session.id}"

    def request(part, **options):
        return RunAgentRequest(**names, new_message=types.UserContent([part]), **options)

    async def run(part, **options):
        return [event async for event in client.run_agent(request(part, **options))]

    seen["listed"] = APP in (await http.get("/list-apps")).json()
    seen["version"] = sorted(await client.get_version_data())
    seen["tool turn"] = list(map(gist, await run('call look {"label": "x"} then say done')))

    *pieces, last = await run("count 30", streaming=True)
    seen["streamed"] = ["".join(gist(piece)["text"] for piece in pieces), gist(last)]

    body = request("say whole").model_dump(mode="json", by_alias=True, exclude_none=True)
    seen["/run"] = [gist(Event.model_validate(each)) for each in (await http.post("/run", json=body)).json()]

    events = await run('call confirm_pay {"amount": 401} then say paid')
    [(ask, open_ids)] = [
        (call, event.long_running_tool_ids)
        for event in events
        for call in event.get_function_calls()
        if call.name == "adk_request_confirmation"
    ]
    seen["asked"] = [ask.args["originalFunctionCall"]["name"], ask.id in open_ids]
    answer = types.FunctionResponse(id=ask.id, name=ask.name, response={"confirmed": True})
    seen["confirmed"] = list(map(gist, await run(types.Part(function_response=answer))))

    seen["state"] = (await client.update_session(**names, state_delta={"b": 2})).state
    seen["first events"] = list(map(gist, (await client.get_session(**names)).events[:4]))

    for part in types.Part(text="one"), types.Part.from_bytes(data=b"\xfb\xff", mime_type="image/png"):
        artifact = part.model_dump(mode="json", by_alias=True, exclude_none=True)
        (await http.post(f"{url}/artifacts", json={"filename": "f", "artifact": artifact})).raise_for_status()
    versions = await client.list_artifact_versions_metadata(**names, artifact_name="f")
    latest = await client.get_artifact_version_metadata(**names, artifact_name="f", version=1)
    seen["versions"] = [[each.version for each in versions], latest.mime_type]
    for route in ("", "/f", "/f?version=0", "/f/versions", "/f/versions/0"):
        seen[f"artifacts{route}"] = (await http.get(f"{url}/artifacts{route}")).json()

    remember = http.patch(f"/apps/{APP}/users/{USER}/memory", json={"sessionId": session.id})
    seen["statuses"] = {
        "memory": (await remember).status_code,
        "no artifact": (await http.get(f"{url}/artifacts/nope")).status_code,
        "taken id": (await http.post(url)).status_code,
        "bad body": (await http.post("/run", json={})).status_code,
        "delete": await status_of(client.delete_session(**names)),
        "get deleted": await status_of(client.get_session(**names)),
        "run deleted": (await http.post("/run", json=body)).status_code,
        "stream deleted": (await http.post("/run_sse", json=body)).status_code,
    }
    await client.close()
    print(json.dumps(seen))


asyncio.run(main())
