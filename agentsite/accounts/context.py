from django.conf import settings
from django.http import HttpRequest


def sign_in_options(request: HttpRequest) -> dict[str, dict[str, bool]]:
    """Tells templates which sign-in methods are enabled."""
    return {
        "sign_in": {
            "open_signup": settings.AGENTSITE_OPEN_SIGNUP,
            "has_provider": bool(settings.AGENTSITE_OIDC_ISSUER),
            "sends_email": bool(settings.EMAIL_URL),
        }
    }
