from django import template
from django.templatetags.static import static
from django.utils.html import format_html

from agentsite.localmodel.notice import render_notice

register = template.Library()


@register.simple_tag(takes_context=True)
def model_notice(context: template.Context) -> str:
    """Nothing, once a provider is configured. The page must load htmx."""
    notice = render_notice(context.get("user"))
    return notice and format_html('<link rel="stylesheet" href="{}">{}', static("css/localmodel.css"), notice)
