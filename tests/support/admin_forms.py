"""Posts admin forms as a browser does."""

from html.parser import HTMLParser


class _Fields(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.values, self._open = {}, None
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag in ("select", "textarea"):
            self._open = given["name"]
        elif tag == "option" and "selected" in given:
            self._add(self._open, given["value"])
        elif tag == "input" and "name" in given and given.get("type") != "submit":
            if given.get("type") != "checkbox":
                self._add(given["name"], given.get("value", ""))
            elif "checked" in given:
                self._add(given["name"], given.get("value", "on"))

    def handle_data(self, data):
        if self._open and self.lasttag == "textarea":
            self._add(self._open, data.removeprefix("\n"))

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open = None

    def _add(self, name, value):
        self.values.setdefault(name, []).append(value)


def fields_of(response):
    """What a browser would send from this page, untouched."""
    return _Fields(response.text).values


def post_fresh(client, url, fields):
    """Post exactly `fields`, from a page that was opened just now."""
    return client.post(url, {"_version": fields_of(client.get(url)).get("_version", ""), **fields})
