"""The standing users. They exist as fixtures for in-process tests, and in every `Site`."""

import pytest

PASSWORD = "correct horse battery"
STANDING_USERS = {
    "owner": None,
    "outsider": None,
    "staff": "Staff",
    "operator": "Operators",
    "administrator": "Administrators",
}


def create_user(username, role=None):
    from django.contrib.auth.hashers import make_password
    from django.contrib.auth.models import User

    from agentsite.accounts import roles

    password = make_password(PASSWORD)
    user = User.objects.create(username=username, email=f"{username}@example.com", password=password)
    if role:
        roles.grant(user, roles.Role(role))
    return user


def _standing_user(username):
    @pytest.fixture(name=username)
    def fixture(db):
        return create_user(username, STANDING_USERS[username])

    return fixture


owner, outsider, staff, operator, administrator = map(_standing_user, STANDING_USERS)
