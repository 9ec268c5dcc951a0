"""The standing users. They exist as fixtures for in-process tests, and in every `Site`."""

from functools import cache

import pytest

PASSWORD = "correct horse battery"
STANDING_USERS = {
    "owner": None,
    "outsider": None,
    "staff": "Staff",
    "operator": "Operators",
    "administrator": "Administrators",
}


@cache
def _password_hash():
    from django.contrib.auth.hashers import make_password

    return make_password(PASSWORD)


def create_user(username, role=None):
    from django.contrib.auth.models import User

    from agentsite.accounts import roles

    user = User.objects.create(username=username, email=f"{username}@example.com", password=_password_hash())
    if role:
        roles.grant(user, roles.Role(role))
    return user


def _standing_user(username):
    @pytest.fixture(name=username)
    def fixture(db):
        return create_user(username, STANDING_USERS[username])

    return fixture


owner, outsider, staff, operator, administrator = map(_standing_user, STANDING_USERS)
