"""Instructions to htmx. Each `html` must already be safe."""

from html import escape


def append(element_id: str, html: str) -> str:
    return _swap("beforeend", element_id, html) if html else ""


def put_before(element_id: str, html: str) -> str:
    return _swap("beforebegin", element_id, html) if html else ""


def fill(element_id: str, html: str) -> str:
    return _swap("innerHTML", element_id, html)


def remove(element_id: str) -> str:
    return _swap("delete", element_id, "")


def _swap(how: str, element_id: str, html: str) -> str:
    return f'<div hx-swap-oob="{how}:#{escape(element_id)}">{html}</div>'
