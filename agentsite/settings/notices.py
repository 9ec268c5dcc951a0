"""Who is told when a request arrives in the approvals inbox."""

from django.core.exceptions import ImproperlyConfigured

from . import env

AGENTSITE_APPROVAL_EMAILS = env.flag("AGENTSITE_APPROVAL_EMAILS")

AGENTSITE_WEBHOOK_URL = env.url("AGENTSITE_WEBHOOK_URL", "https", "http")
AGENTSITE_WEBHOOK_SECRET = env.text("AGENTSITE_WEBHOOK_SECRET")
if AGENTSITE_WEBHOOK_URL and not AGENTSITE_WEBHOOK_SECRET:
    raise ImproperlyConfigured(
        "AGENTSITE_WEBHOOK_URL needs AGENTSITE_WEBHOOK_SECRET, which signs what is sent."
    )
