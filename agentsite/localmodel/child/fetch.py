"""Finds the GGUF file for what AGENTSITE_LOCAL_MODEL names, downloading and converting it if need be."""

import hashlib
import re
import shutil
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from filelock import FileLock
from huggingface_hub.utils.tqdm import tqdm

from agentsite.localmodel.child import Report, UnusableModel
from agentsite.localmodel.child.convert import check_config, convert

CONVERTED = ".converted.gguf"
PREFERRED_GGUF = ("*q4_k_m.gguf", "*q4_0.gguf", "*q8_0.gguf")

_ON_THE_HUB = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?<!\.gguf)(?:/(?P<file>.+\.gguf))?")


def obtain(source: str, folder: Path, report: Report) -> Path:
    local = Path(source).expanduser()
    if local.is_file():
        return local
    stem = f"{local.name.removesuffix('.gguf')}-{hashlib.sha256(source.encode()).hexdigest()[:8]}"
    downloaded, converted, scratch = folder / f"{stem}.gguf", folder / f"{stem}{CONVERTED}", folder / stem
    with FileLock(folder / f"{stem}.lock"):
        if not (downloaded.exists() or converted.exists()):
            scratch.mkdir(exist_ok=True)
            found = local if local.is_dir() else _download(source, scratch, report)
            if found.is_dir():
                convert(found, scratch / converted.name, report)
                (scratch / converted.name).replace(converted)
            else:
                found.replace(downloaded)
        shutil.rmtree(scratch, ignore_errors=True)
    return downloaded if downloaded.exists() else converted


def _download(source: str, scratch: Path, report: Report) -> Path:
    """A GGUF file in `scratch`, or a folder of safetensors."""
    if not (match := _ON_THE_HUB.fullmatch(source)):
        raise UnusableModel(f"{source} is no file or folder here, and no OWNER/NAME on the Hugging Face Hub.")
    repository = match["repository"]
    if not match["file"] and (cached := _in_hub_cache(repository)):
        return cached

    def get(name: str, progress: Report = report) -> Path:
        return Path(hub.hf_hub_download(repository, name, local_dir=scratch, tqdm_class=_reporting(progress)))

    report("downloading", 0)
    try:
        names = [match["file"]] if match["file"] else hub.list_repo_files(repository)
        if ggufs := [name for name in names if name.endswith(".gguf")]:
            return get(choose_gguf(repository, ggufs))
        if not (weights := [name for name in names if fnmatch(name, "model*.safetensors")]):
            raise UnusableModel(f"{repository} holds no GGUF or safetensors model.")
        for name in ("config.json", "tokenizer.json"):
            get(name, lambda stage, done: None)
        check_config(scratch)
        for name in weights:
            get(name)
    except UnusableModel:
        raise
    except Exception as error:  # the hub's client also raises its HTTP library's errors
        raise UnusableModel(f"{repository} cannot be downloaded: {str(error).splitlines()[0]}") from error
    return scratch


def choose_gguf(repository: str, names: list[str]) -> str:
    for pattern in (*PREFERRED_GGUF, "*"):
        if len(fitting := [name for name in names if fnmatch(name.lower(), pattern)]) == 1:
            return fitting[0]
    raise UnusableModel(f"{repository} holds several GGUF files. Name one, such as {repository}/{names[0]}.")


def _in_hub_cache(repository: str) -> Path | None:
    """The model's folder in the user's Hugging Face cache, if it is there. It is read in place."""
    needed = ("config.json", "tokenizer.json", "model.safetensors")
    paths = [hub.try_to_load_from_cache(repository, name) for name in needed]
    return Path(str(paths[0])).parent if all(isinstance(path, str) for path in paths) else None


def _reporting(report: Report) -> type[tqdm]:
    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            report("downloading", min(self.n / (self.total or float("inf")), 1))

    return Bar
