from django import template
from django.templatetags.static import static
from django.utils.html import format_html

from runtime.events import new_id

register = template.Library()

register.simple_tag(new_id)


@register.simple_tag
def icon(name: str) -> str:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("img/icons.svg"), name
    )
