"""Signing in and signing up."""

from django.core.exceptions import ImproperlyConfigured

from . import env

AGENTSITE_OPEN_SIGNUP = env.flag("AGENTSITE_OPEN_SIGNUP")

AUTHENTICATION_BACKENDS = ["agentsite.accounts.backends.AccountBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "account_login"
LOGIN_REDIRECT_URL = "/"

ACCOUNT_ADAPTER = "agentsite.accounts.adapters.AccountAdapter"
ACCOUNT_FORMS = {
    "login": "agentsite.accounts.forms.SignInForm",
    "change_password": "agentsite.accounts.forms.OwnPasswordForm",
    "set_password": "agentsite.accounts.forms.FirstPasswordForm",
    "reset_password_from_key": "agentsite.accounts.forms.PasswordResetForm",
}
ACCOUNT_EMAIL_SUBJECT_PREFIX = "[agentsite] "
ACCOUNT_LOGIN_METHODS = {"username", "email"}
ACCOUNT_SIGNUP_FIELDS = ["username*", "email*", "password1*", "password2*"]
ACCOUNT_CHANGE_EMAIL = True
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
ACCOUNT_RATE_LIMITS = {"login": "120/m/ip", "login_failed": "20/m/ip,5/5m/key"}

AGENTSITE_OIDC_ISSUER = env.url("AGENTSITE_OIDC_ISSUER", "https", "http")
AGENTSITE_OIDC_CLIENT_SECRET = env.text("AGENTSITE_OIDC_CLIENT_SECRET")
AGENTSITE_OIDC_SIGNUP = env.flag("AGENTSITE_OIDC_SIGNUP")
if AGENTSITE_OIDC_ISSUER and not env.text("AGENTSITE_OIDC_CLIENT_ID"):
    raise ImproperlyConfigured("AGENTSITE_OIDC_ISSUER needs AGENTSITE_OIDC_CLIENT_ID too.")

_provider = {
    "provider_id": "sso",
    "name": env.text("AGENTSITE_OIDC_NAME", "OpenID Connect"),
    "client_id": env.text("AGENTSITE_OIDC_CLIENT_ID"),
    "secret": AGENTSITE_OIDC_CLIENT_SECRET,
    "settings": {"server_url": AGENTSITE_OIDC_ISSUER.rstrip("/"), "oauth_pkce_enabled": True},
}
SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_provider] if AGENTSITE_OIDC_ISSUER else []}}
if AGENTSITE_OIDC_ISSUER:
    SOCIALACCOUNT_ADAPTER = "agentsite.accounts.oidc.SocialAccountAdapter"
