import sys

import pytest

from agentsite.catalog.access import apps_for
from agentsite.catalog.building import BrokenApp
from agentsite.catalog.models import App
from tests.catalog.helpers import AGENT, loaded


def names(user):
    return set(apps_for(user).values_list("name", flat=True))


def test_files_and_packages_become_apps(agents, owner, settings):
    settings.AGENTSITE_EXAMPLES = False
    windows = ("\ufeff" + AGENT + "title = '客服'\n").replace("\n", "\r\n").encode()
    agents({"help_desk.py": AGENT, "shop/agent.py": windows, "notes.py": "x = 1", "_draft.py": "oops("})
    assert names(owner) == {"help_desk", "shop"}
    assert [*App.objects.values_list("title", "description")] == [("Help desk", "Helps."), ("客服", "Helps.")]


def test_each_app_imports_its_own_siblings(agents):
    agent = "from runtime import LlmAgent\n{}\nroot_agent = LlmAgent(NAME)"
    agents(
        {
            "a/agent.py": agent.format("from tools import NAME"),
            "a/tools.py": "NAME = 'of_a'",
            "b/agent.py": agent.format("from tools import NAME"),
            "b/tools.py": "NAME = 'of_b'",
            "c/agent.py": agent.format("from .tools import NAME"),
            "c/tools.py": "NAME = 'of_c'",
            "d.py": agent.format("from common_names import NAME"),
            "e.py": agent.format("from .common_names import NAME"),
            "common_names.py": "NAME = 'common'",
        }
    )
    del sys.modules["common_names"]
    assert [loaded(name).agent.name for name in "abcde"] == ["of_a", "of_b", "of_c", "common", "common"]


def test_an_app_may_be_named_like_a_library(agents):
    agents({"calendar.py": "import calendar\ncalendar.isleap(2000)\n" + AGENT})
    assert loaded("calendar").agent.name == "root"


def test_a_file_gives_plugins_and_a_language(agents):
    agents({"a.py": AGENT + "from runtime import Plugin\nplugins = [Plugin()]\nlanguage = 'zh'"})
    assert (len(loaded("a").plugins), loaded("a").language) == (1, "zh")


TWINS = """\
from runtime import LlmAgent
root_agent = LlmAgent("a", sub_agents=[LlmAgent("b", sub_agents=[LlmAgent("a")])])
"""


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"bad.py": "x = 1\ndef f(:"}, "bad.py, line 2: SyntaxError"),
        ({"bad.py": "raise OSError('no\\nkey\\0')"}, "bad.py, line 1: OSError: no key"),
        ({"bad.py": "import sys\nsys.exit(3)"}, "bad.py, line 2: It calls sys.exit(3)"),
        ({"bad.py": "root_agent = 'hello'"}, "bad.py: 'hello' is not an agent"),
        ({"bad.py": TWINS}, "bad.py: Two agents are named 'a'"),
        ({"bad.py": AGENT + "plugins = [print]"}, "is not a Plugin"),
        ({"bad/agent.py": "x = 1"}, "bad/agent.py: It defines no root_agent."),
        (
            {"bad/agent.py": "from . import t", "bad/t.py": "import nothing"},
            "bad/t.py, line 1: ModuleNotFound",
        ),
        ({"bad/agent.py": AGENT, "bad.py": AGENT}, "bad.py has the same name"),
    ],
)
def test_a_broken_file_gets_one_line_and_harms_no_other_app(agents, owner, caplog, files, cause):
    agents({**files, "good.py": AGENT})
    [line] = caplog.messages
    assert cause in line and "\n" not in line
    assert cause in App.objects.get(name="bad").error
    assert "good" in names(owner) and "bad" not in names(owner)
    with pytest.raises(BrokenApp, match="'bad' cannot load"):
        loaded("bad")


def test_a_name_that_fits_no_address_is_reported(agents, caplog):
    agents({"my agent.py": AGENT})
    assert "my agent.py: An app's name is" in caplog.text
    assert not App.objects.filter(source="file")


def test_an_app_outlives_its_file_and_keeps_its_settings(agents, owner, tmp_path):
    agents({"a.py": AGENT})
    App.objects.filter(name="a").update(title="Chosen", paused=True)
    (tmp_path / "a.py").unlink()
    agents({})
    assert "no longer" in App.objects.get(name="a").error and "a" not in names(owner)
    agents({"a.py": AGENT + "title = 'New'"})
    assert apps_for(owner).filter(name="a", title="Chosen", paused=True)


def test_a_title_follows_the_code(agents):
    agents({"a.py": AGENT})
    agents({"a.py": AGENT + "title = 'New'"})
    assert App.objects.get(name="a").title == "New"


def test_a_file_overrides_an_example_even_when_broken(agents, owner):
    agents({})
    assert {"assistant", "support"} <= names(owner)
    agents({"assistant.py": AGENT, "support.py": "oops("})
    assert loaded("assistant").agent.name == "root"
    assert "support" not in names(owner)


def test_a_file_does_not_replace_an_app_made_in_the_admin(agents, caplog):
    App.objects.create(name="a", title="Mine")
    agents({"a.py": AGENT})
    assert loaded("a").agent.name == "a"
    assert "made in the admin" in caplog.text


def test_a_missing_folder_is_reported(agents, settings, tmp_path, caplog):
    settings.AGENTSITE_AGENTS_DIR = tmp_path / "typo"
    agents({})
    assert "typo, which is not a folder" in caplog.text
