import pytest

from agentsite.catalog.models import App, McpServer
from tests.catalog.helpers import add_model, chat, errors, interrupts, notices
from tests.runtime.mcp_fixtures import HttpShop
from tests.support.admin_forms import post_fresh
from tests.support.environment import free_port

PAY = 'call shop_pay {"amount": 5}'


@pytest.fixture(scope="module")
def shop():
    with HttpShop(free_port()) as server:
        yield server


@pytest.fixture
def save(admin, shop):
    def save(**fields):
        stored = McpServer.objects.first()
        defaults = {"name": "shop", "url": shop.url, "header_name": "Authorization", "approver": "operators"}
        page = f"{stored.pk}/change" if stored else "add"
        return post_fresh(admin, f"/admin/catalog/mcpserver/{page}/", defaults | fields)

    return save


def test_tools_need_approval_until_an_administrator_says_otherwise(admin, save, shop, provider):
    assert 'value="operators" selected' in admin.get("/admin/catalog/mcpserver/add/").text
    response = save(secret="Bearer secret", _try="on")
    page = admin.get(response.url).text
    assert "shop_pay: Pay an amount." in page
    assert "Bearer secret" not in f"{page}{[*McpServer.objects.values()]}"
    add_model(provider.base_url, is_default=True)
    App.objects.create(name="a").mcp_servers.add(McpServer.objects.get())

    assert interrupts(chat("a", PAY)) == [("shop_pay", "operators")]
    assert not shop.ledger.exists()

    save(trusted_tools=["shop_pay"], approver="user")
    assert interrupts(chat("a", f"{PAY}; call shop_refuse")) == [("shop_refuse", "user")]
    assert shop.ledger.read_text() == "5\n"

    save(approver="")
    assert "The till is closed" in chat("a", "call shop_refuse")[-1].text


def test_a_refused_header_is_reported(save):
    assert "HTTP 401" in notices(save(secret="Bearer wrong", _try="on"))


def test_a_new_address_inherits_neither_the_header_nor_the_trust(save, shop):
    save(secret="Bearer secret", _try="on")
    moved = {"url": f"{shop.url}2", "trusted_tools": ["shop_pay"]}
    assert "address has changed" in errors(save(**moved))
    assert not errors(save(**moved, remove_secret="on"))
    assert McpServer.objects.filter(trusted_tools=[], listed_tools=[], sealed_header="")


def test_a_command_is_no_address(save):
    assert "starts with https://" in errors(save(url="python server.py"))
