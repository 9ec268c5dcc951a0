"""Outgoing email. Without EMAIL_URL, there is none."""

from environ import Env

from . import env

EMAIL_URL = env.url("EMAIL_URL", "smtp", "smtp+tls", "smtp+ssl", "filemail")
EMAIL_BACKEND = "agentsite.accounts.mail.NoServerBackend"
if EMAIL_URL:
    globals().update(Env.email_url_config(EMAIL_URL))

DEFAULT_FROM_EMAIL = env.text("AGENTSITE_FROM_EMAIL", "agentsite@localhost")
EMAIL_TIMEOUT = 10
