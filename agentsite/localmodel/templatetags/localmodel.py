from django import template
from django.template.loader import render_to_string

from agentsite.catalog import providers

register = template.Library()


@register.simple_tag
def model_notice() -> str:
    return "" if providers.is_configured() else render_to_string("localmodel/notice.html")
