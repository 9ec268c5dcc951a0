"""The configuration of docs/deploy.md, in front of a real site."""

import re
import socket
import ssl
import subprocess
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from tests.api.client import Session, text_of
from tests.support.browser import sign_in
from tests.support.environment import ROOT, free_port
from tests.support.servers import require_program
from tests.support.waiting import wait_until

SERVER = re.search(r"```nginx\n(.+?)```", (ROOT / "docs/deploy.md").read_text(), re.DOTALL)[1]
AROUND = "daemon off; master_process off; pid pid; events {} http { access_log off; %s %s }"
SCRATCH = " ".join(f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def proxied(make_bank, tmp_path):
    nginx, port = require_program("nginx", folders=["/usr/sbin"]), free_port()
    url = f"https://localhost:{port}"
    site = make_bank(env={"AGENTSITE_PUBLIC_URL": url})
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    files = ["-keyout", "agents.key", "-out", "agents.crt"]
    subprocess.run(["openssl", "req", "-x509", "-nodes", *names, *files], cwd=tmp_path, check=True)
    server = SERVER.replace("127.0.0.1:8000", site.url.removeprefix("http://"))
    server = server.replace("443", f"127.0.0.1:{port}").replace("/etc/ssl", str(tmp_path))
    (tmp_path / "nginx.conf").write_text(AROUND % (SCRATCH, server))
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until(lambda: is_listening(port), "nginx to start")
            yield SimpleNamespace(url=url, site=site, certificate=tmp_path / "agents.crt")
        finally:
            process.terminate()


@pytest.mark.production_only
def test_pages_sockets_and_streams_work_over_tls(proxied, open_page):
    assert "no issues" in proxied.site.command("check", "--deploy", "--fail-level", "WARNING").stdout
    trust = ssl.create_default_context(cafile=proxied.certificate)
    headers = proxied.site.api().headers
    with httpx.Client(
        base_url=proxied.url, verify=trust, headers=headers, timeout=30, trust_env=False
    ) as api:
        session = Session(api)
        [(number,)] = proxied.site.query("SELECT id FROM ledger_session")
        page = open_page(proxied, path=f"/sessions/{number}/", ignore_https_errors=True)
        sign_in(page, "owner")

        with session.run_sse("stall unbuffered", streaming=True) as events:
            assert text_of(next(events)) == "unbuffered"
            expect(page.locator("#log").get_by_text("unbuffered", exact=True)).to_be_visible()
        page.get_by_role("button", name="Stop").click()
        session.reaches("idle")

    assert all(cookie["secure"] for cookie in page.context.cookies())
