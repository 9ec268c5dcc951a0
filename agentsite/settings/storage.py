"""The data folder, the secret key kept in it, and where artifacts go."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

from . import env


def _stored_secret_key(file: Path) -> str:
    if not file.exists():
        # A link appears whole or not at all, so processes that start together agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, file)
    return file.read_text().strip()


AGENTSITE_DATA_DIR = env.path("AGENTSITE_DATA_DIR") or Path("data").resolve()

try:
    AGENTSITE_DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    SECRET_KEY = env.text("AGENTSITE_SECRET_KEY") or _stored_secret_key(AGENTSITE_DATA_DIR / "secret-key")
except OSError as error:
    raise ImproperlyConfigured(
        f"Cannot use {AGENTSITE_DATA_DIR} as the data folder (AGENTSITE_DATA_DIR): {error.strerror}."
    ) from error

MEDIA_ROOT = AGENTSITE_DATA_DIR / "uploads"
STORAGES = {
    "default": {
        "BACKEND": env.text("AGENTSITE_STORAGE_BACKEND", "django.core.files.storage.FileSystemStorage"),
        "OPTIONS": env.mapping("AGENTSITE_STORAGE_OPTIONS"),
    },
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
