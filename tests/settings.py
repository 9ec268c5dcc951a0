"""The site's settings for in-process tests, on the size that AGENTSITE_TEST_SIZE names."""

import atexit
import os
import shutil
import tempfile

from tests.support import environment

_data_dir = tempfile.mkdtemp(prefix="agentsite-test-")
atexit.register(shutil.rmtree, _data_dir, ignore_errors=True)

for _name in filter(environment.configures_site, list(os.environ)):
    del os.environ[_name]
os.environ.update(AGENTSITE_DATA_DIR=_data_dir, AGENTSITE_ENV_FILE=os.devnull)
if environment.SIZE == "production":
    # The servers start on these ports when a test first needs the database.
    os.environ["DATABASE_URL"] = f"postgres://postgres@127.0.0.1:{environment.POSTGRES_PORT}/postgres"
    os.environ["REDIS_URL"] = f"redis://127.0.0.1:{environment.REDIS_PORT}/0"

from agentsite.settings import *  # noqa: E402
from agentsite.settings.database import DATABASES  # noqa: E402

if environment.SIZE == "embedded":
    # A file, as in real use: an in-memory database locks differently between threads.
    DATABASES["default"]["TEST"] = {"NAME": os.path.join(_data_dir, "test.sqlite3")}
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

# The tests of single sign-on turn it on while Django runs.
INSTALLED_APPS = [*INSTALLED_APPS, "allauth.socialaccount.providers.openid_connect"]  # noqa: F405
