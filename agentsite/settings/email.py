"""Outgoing email. Without EMAIL_URL, messages are printed in the terminal."""

from environ import Env

from . import env

EMAIL_URL = env.url("EMAIL_URL", "smtp", "smtp+tls", "smtp+ssl", "filemail")
globals().update(Env.email_url_config(EMAIL_URL or "consolemail://"))

DEFAULT_FROM_EMAIL = env.text("AGENTSITE_FROM_EMAIL", "agentsite@localhost")
EMAIL_TIMEOUT = 10
