from functools import cache

from django import template
from django.templatetags.static import static
from django.utils.html import format_html

from agentsite.rendering.transcript import input_fields
from runtime.events import new_id
from runtime.inbox import input_text

register = template.Library()

register.simple_tag(new_id)
register.simple_tag(input_fields)


@register.filter
def repeats(text: str, given: object) -> bool:
    return text == input_text(given)


@register.simple_tag
@cache
def icon(name: str) -> str:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("img/icons.svg"), name
    )
