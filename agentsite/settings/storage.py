"""The data folder, the secret key kept in it, and where artifacts go."""

from pathlib import Path

from agentsite import data_folder

from . import env

AGENTSITE_DATA_DIR = env.path("AGENTSITE_DATA_DIR") or Path("data").resolve()
SECRET_KEY = data_folder.prepare(AGENTSITE_DATA_DIR, env.text("AGENTSITE_SECRET_KEY"))

MEDIA_ROOT = AGENTSITE_DATA_DIR / "uploads"
STORAGES = {
    "default": {
        "BACKEND": env.text("AGENTSITE_STORAGE_BACKEND", "django.core.files.storage.FileSystemStorage"),
        "OPTIONS": env.mapping("AGENTSITE_STORAGE_OPTIONS"),
    },
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
