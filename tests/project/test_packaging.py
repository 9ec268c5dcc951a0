"""The package, installed outside the checkout. It borrows this environment's dependencies."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.api.client import Session, text_of
from tests.support.environment import ROOT
from tests.support.servers import require_program

COMPOSE = yaml.safe_load((ROOT / "compose.yaml").read_text())


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """What the Dockerfile is given to build from."""
    folder = tmp_path_factory.mktemp("source")
    for pattern in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        for path in ROOT.glob(pattern):
            (shutil.copytree if path.is_dir() else shutil.copy)(path, folder / path.name)
    shutil.copy(ROOT / ".gitignore", folder)
    return folder


def wheel(source):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=source)
    return next(source.glob("dist/*.whl"))


def git_url(source):
    git = [require_program("git"), "-c", "user.name=Tests", "-c", "user.email=tests@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Source"]):
        run(*git, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


def install(package, target):
    """Install into `target`, and return the options with which a site runs from there."""
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", target, package)
    return {"program": [target / "bin/agentsite"], "env": {"PYTHONPATH": target}}


def assert_serves_styled_pages_and_answers(site, installed):
    (installed / "agentsite/static/css/base.css").write_text("/* the installed copy */")
    site.start()
    client = site.client("administrator")
    assert client.get("/static/css/base.css").text == "/* the installed copy */"
    for path in ("/", "/accounts/tokens/", "/admin/"):
        assets = re.findall(r'"(/static/[^"]+\.\w+)"', client.get(path, follow_redirects=True).text)
        assert {client.get(asset).status_code for asset in assets} == {200}
    assert text_of(*Session(site.api()).run("say installed")) == "installed"
    chinese = site.client().get("/accounts/tokens/", headers={"Accept-Language": "zh"}, follow_redirects=True)
    assert "登录" in chinese.text


@pytest.mark.embedded_only
@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_package_serves_the_site(make_bank, source, tmp_path, package):
    site = make_bank(start=False, **install(package(source), tmp_path))
    assert_serves_styled_pages_and_answers(site, tmp_path)


@pytest.mark.production_only
def test_the_commands_of_the_compose_file_serve_the_site(make_bank, source, tmp_path):
    site = make_bank(start=False, web=0, workers=0, **install(source, tmp_path))
    web, worker = COMPOSE["services"]["web"], COMPOSE["services"]["worker"]
    assert web["command"][0] == worker["command"][0] == "agentsite"
    site.add(*web["command"][1:], "--host", "127.0.0.1")  # the last --host wins
    site.add(*worker["command"][1:])
    assert_serves_styled_pages_and_answers(site, tmp_path)

    _, _, *health_check = web["healthcheck"]["test"]
    run(sys.executable, *(word.replace("http://127.0.0.1:8000", site.url) for word in health_check))
    assert site.stop() == [0, 0]
