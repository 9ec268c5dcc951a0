from playwright.sync_api import expect

from tests.support.browser import sign_in


def test_a_user_signs_in_makes_a_token_revokes_it_and_signs_out(shared_site, open_page):
    page = open_page(shared_site, path="/accounts/tokens/", viewport={"width": 360, "height": 700})
    sign_in(page, "outsider")
    page.get_by_label("Name").fill("Laptop")
    page.get_by_role("button", name="Create token").click()
    expect(page.locator("#new-token")).to_contain_text("ags_")
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.reload()
    expect(page.locator("#new-token")).to_have_count(0)
    page.get_by_role("button", name="Revoke Laptop").click()
    expect(page.get_by_role("status")).to_contain_text("revoked")

    page.locator("#account-menu summary").click()
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Sign out")).to_be_hidden()
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()

    page.get_by_role("button", name="简体中文").click()
    expect(page.locator("html")).to_have_attribute("lang", "zh-hans")
