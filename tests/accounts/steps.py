import re

from tests.support.users import PASSWORD


def sign_in(client, login, password=PASSWORD, **headers):
    return client.post("/accounts/login/", {"login": login, "password": password}, headers=headers)


def is_signed_in(client):
    return client.get("/accounts/tokens/").status_code == 200


def link_in(email):
    return re.search(r"https?://\S+", email.body)[0]


def new_account(username, **fields):
    return {"username": username, "password1": PASSWORD, "password2": PASSWORD, **fields}
