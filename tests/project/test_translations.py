import gettext
import shutil
import subprocess

from django.core.management import call_command

from tests.support.environment import ROOT
from tests.support.servers import require_program

CATALOGUE = "agentsite/locale/zh_Hans/LC_MESSAGES/django"


def compiled(file):
    with file.open("rb") as binary:
        return {text: chinese for text, chinese in gettext.GNUTranslations(binary)._catalog.items() if text}


def test_every_text_of_the_interface_is_in_chinese_and_compiled(tmp_path, monkeypatch, settings):
    """If this fails, run scripts/translate."""
    msgfmt = require_program("msgfmt")
    for folder in ("agentsite", "templates"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.chdir(tmp_path)
    settings.LOCALE_PATHS = [tmp_path / "agentsite/locale"]

    call_command("makemessages", locale=["zh_Hans"], no_obsolete=True, verbosity=0)

    command = [msgfmt, "--check-format", "--statistics", "--output-file=fresh.mo", f"{CATALOGUE}.po"]
    counts = subprocess.run(command, capture_output=True, text=True, check=True, env={"LC_ALL": "C"}).stderr
    assert "untranslated" not in counts and "fuzzy" not in counts
    assert compiled(tmp_path / "fresh.mo") == compiled(ROOT / f"{CATALOGUE}.mo")
