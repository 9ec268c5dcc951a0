"""API tokens. Only a hash is stored, so a token is seen once, when it is made."""

import secrets

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from agentsite.accounts.hashing import digest
from agentsite.accounts.models import ApiToken

PREFIX = "ags_"  # lets people and secret scanners recognize a token
MAX_TOKENS_PER_USER = 200

# Plain SQL, because every API request runs it.
_OWNER = """
    SELECT u.* FROM auth_user u JOIN accounts_apitoken t ON t.user_id = u.id
    WHERE t.digest = %s AND u.is_active
"""


def create_token(user: User, name: str) -> str:
    if ApiToken.objects.filter(user=user).count() >= MAX_TOKENS_PER_USER:
        raise ValidationError(
            _("A user may have %(limit)d API tokens. Revoke one first.") % {"limit": MAX_TOKENS_PER_USER}
        )
    raw = PREFIX + secrets.token_urlsafe(32)
    ApiToken.objects.create(user=user, name=name, digest=digest(raw), last_characters=raw[-4:])
    return raw


def user_for_token(raw: str) -> User | None:
    """The active user who owns the token, in one query."""
    return next(iter(User.objects.raw(_OWNER, [digest(raw.strip())])), None)
