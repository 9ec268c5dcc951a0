"""Fixtures that give a test a `Site` on the size of this run."""

import socket
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import pytest

from tests.support.bank import AGENTS_DIR
from tests.support.provider import FakeProvider
from tests.support.site import Site, Template

_open_sites = []


@pytest.fixture(scope="session")
def site_factory(size, request, tmp_path_factory):
    """`with site_factory(**options) as site`, for a fixture that shares one site between tests.

    Options are those of `Site`, and `start=False`, and `empty=True` for a database that was never migrated.
    """
    postgres = request.getfixturevalue("postgres") if size == "production" else None

    with ExitStack() as stack:
        # A site with no provider would download the built-in model. This one refuses every connection.
        nobody = stack.enter_context(socket.socket())
        nobody.bind(("127.0.0.1", 0))
        defaults = {"postgres": postgres, "provider_url": f"http://127.0.0.1:{nobody.getsockname()[1]}/v1"}

        def new_site(**options):
            return closing(Site(tmp_path_factory.mktemp("site"), **(defaults | options)))

        template = Template.build(stack.enter_context(new_site()))

        @contextmanager
        def factory(*, start=True, empty=False, **options):
            with new_site(template=None if empty else template, **options) as site:
                _open_sites.append(site)
                try:
                    yield site.start() if start else site
                finally:
                    _open_sites.remove(site)

        yield factory


@pytest.fixture
def make_site(site_factory):
    """`make_site(**options)` starts a site that lasts for this test."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(site_factory(**options))


@pytest.fixture
def make_bank(make_site):
    """`make_site`, with the test app "bank" and a model."""
    with FakeProvider() as provider:
        yield partial(make_site, provider_url=provider.base_url, agents_dir=AGENTS_DIR)


@pytest.fixture(scope="session")
def shared_site(site_factory):
    """One site for all the tests that neither reconfigure nor stop it."""
    with site_factory() as site:
        yield site


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [(f"Log of {site.folder.name}", site.log[-20_000:]) for site in _open_sites]
    return report
