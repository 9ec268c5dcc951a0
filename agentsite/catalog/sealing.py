"""Credentials at rest. Each is encrypted for one address, and cannot be decrypted for another."""

import base64

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac

from runtime.errors import ConfigError


def seal(secret: str, address: str) -> str:
    return _cipher(address).encrypt(secret.encode()).decode() if secret else ""


def unseal(sealed: str, address: str, what: str) -> str:
    try:
        return _cipher(address).decrypt(sealed).decode() if sealed else ""
    except InvalidToken:
        raise ConfigError(
            f"{what} was stored for another address or under another AGENTSITE_SECRET_KEY. "
            "Enter it again in the admin."
        ) from None


def _cipher(address: str) -> Fernet:
    key = salted_hmac("agentsite.catalog.sealing", address, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))
