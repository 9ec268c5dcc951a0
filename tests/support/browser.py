"""Playwright on the system's Chromium. A script error or a CSP violation on any page fails the test."""

import asyncio
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.servers import require_program
from tests.support.users import PASSWORD

REPORT_VIOLATIONS = """
document.addEventListener("securitypolicyviolation", (event) => {
  throw new Error(`CSP: ${event.violatedDirective} blocked ${event.blockedURI} on ${location.pathname}`);
});
"""


@contextmanager
def _running(loop):
    # Playwright's sync API leaves its loop marked as running in this thread, which would stop
    # every later async test and ORM call. So the mark is set only while a test uses the browser.
    asyncio._set_running_loop(loop)
    try:
        yield
    finally:
        asyncio._set_running_loop(None)


@pytest.fixture(scope="session")
def _chromium():
    from playwright.sync_api import expect, sync_playwright

    program = require_program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=30_000)
    with _running(None):
        playwright = sync_playwright().start()
        loop = asyncio.get_running_loop()
        browser = playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )
    yield browser, loop
    with _running(loop):
        browser.close()
        playwright.stop()


@pytest.fixture
def page_errors():
    """What went wrong in this test's pages. A test that expects an error clears it."""
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def open_page(_chromium, page_errors):
    """`open_page(site, username=None, path="/", **context_options)`: a page in a browser of its own."""
    browser, loop = _chromium

    with _running(loop), ExitStack() as contexts:

        def open_page(site, username=None, path="/", **options):
            context = browser.new_context(base_url=site.url, **options)
            contexts.callback(context.close)
            context.add_init_script(REPORT_VIOLATIONS)
            context.on("weberror", lambda event: page_errors.append(event.error.message))
            if username:
                cookies = site.cookies(username).items()
                context.add_cookies([{"name": n, "value": v, "url": site.url} for n, v in cookies])
            page = context.new_page()
            page.goto(path)
            return page

        yield open_page


def sign_in(page, username, password=PASSWORD):
    """Fill in and send the sign-in form that the page shows."""
    page.locator("[name=login]").fill(username)
    page.locator("[name=password]").fill(password)
    with page.expect_navigation():
        page.locator("[name=password]").press("Enter")
