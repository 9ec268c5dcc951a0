"""One turn through the whole site. `scripts/test-lowest` runs it on the lowest versions that are allowed."""

import re

from websockets.sync.client import connect

from tests.support.bank import Effects
from tests.support.waiting import wait_until


def test_a_chat_message_calls_a_tool_and_its_answer_is_rendered(make_bank):
    site = make_bank()
    owner, operator = site.client("owner"), site.api("operator")
    message = 'call pay {"amount": 5} then say It is **paid**.'
    started = owner.post("/sessions/start/", data={"app": "bank", "key": "first", "text": message})
    page = started.headers["HX-Redirect"]

    cookies = {"Cookie": "; ".join(map("=".join, site.cookies("owner").items()))}
    address = f"{site.url.replace('http', 'ws')}{page}socket/?after=0"
    with connect(address, origin=site.url, additional_headers=cookies, proxy=None) as socket:
        while "Waiting for approval" not in socket.recv(30):
            pass
        [approval] = operator.get("/api/approvals").raise_for_status().json()
        operator.post(f"/api/approvals/{approval['id']}", json={"decision": "approve"}).raise_for_status()
        while "<strong>paid</strong>" not in socket.recv(30):
            pass

    assert Effects(site.data_dir).args("pay") == [{"amount": 5, "to": "shop"}]
    wait_until(lambda: "<strong>paid</strong>" in owner.get(page).text, "the answer to be on the page")
    assets = re.findall(r'"(/static/[^"]+\.\w+)"', owner.get(page).text)
    assert {owner.get(asset).status_code for asset in assets} == {200}
    assert site.client("administrator").get("/admin/ledger/session/").status_code == 200
    assert "Traceback" not in site.log
