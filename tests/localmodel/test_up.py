"""The real `up`, with no provider."""

from signal import SIGKILL

import psutil
import pytest

pytest.importorskip("xllamacpp", reason="The extra `local` is not installed.")

from tests.localmodel.tiny import write_model
from tests.support.waiting import wait_until

NO_PROVIDER = dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_KEY", "AGENTSITE_MODEL"])


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.embedded_only
def test_up_serves_the_model_and_a_kill_ends_both(make_site, tmp_path):
    write_model(tmp_path / "tiny")
    site = make_site(env={**NO_PROVIDER, "AGENTSITE_LOCAL_MODEL": tmp_path / "tiny"})
    client = site.client("owner")
    wait_until(lambda: "small built-in model" in client.get("/model/notice/").text, "the model")
    assert "Built-in model: converting" in site.log

    [child] = psutil.Process(site.webs[0].pid).children()
    site.stop(SIGKILL)
    wait_until(lambda: has_ended(child), "the model's process to end")


@pytest.mark.production_only
def test_separate_processes_say_how_to_connect_a_provider(make_site):
    site = make_site(env=NO_PROVIDER)
    assert "No model is set up. To connect a provider" in site.workers[0].log
    assert "connect a provider" in site.client("owner").get("/model/notice/").text
    # Web and worker started together, and each synced the apps.
    assert site.client("administrator").get("/admin/catalog/app/").text.count("Support desk") == 1
