from html.parser import HTMLParser

import pytest

from agentsite.rendering import markdown


def tags_of(html):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


def test_tables_and_code_are_formatted():
    html = markdown.render("| a | b |\n|--|--:|\n| 1 | 2 |\n\n```python\ndef f(): pass\n```")
    assert '<td class="align-right">2</td>' in html
    assert '<span class="tok-k">def</span>' in html


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x onerror=alert(1)>",
        '<button hx-post="/x">go</button>',
        "[go](javascript:alert(1))",
        "[go](/accounts/logout/)",
        "[go](data:text/html,x)",
        "![picture](//other.invalid/x.png)",
        "see setup.py",
    ],
)
def test_markup_and_unsafe_links_stay_text(text):
    assert tags_of(markdown.render(text)) == [("p", {})]


def test_a_fence_cannot_carry_markup_in_its_language():
    html = markdown.render('```"><img/src=x>\n<script>\n```')
    assert [tag for tag, _ in tags_of(html)] == ["div", "div", "pre", "code"]


def test_an_image_becomes_a_link():
    _, (tag, attributes) = tags_of(markdown.render("![chart](https://other.invalid/x.png)"))
    assert (tag, attributes["href"]) == ("a", "https://other.invalid/x.png")
    assert "noreferrer" in attributes["rel"]


@pytest.mark.parametrize("text", [">" * 100 + " deep", "[" * 50_000, "x" * 400_001], ids=len)
def test_text_past_a_limit_is_shown_whole_as_written(text):
    assert markdown.render(text) == markdown.plain(text)
