import shutil

import pytest

pytest.importorskip("xllamacpp", reason="The extra `local` is not installed.")

import gguf
import huggingface_hub as hub
import numpy as np

from agentsite.localmodel.child import UnusableModel, convert
from agentsite.localmodel.child.fetch import choose_gguf, obtain
from tests.localmodel.tiny import HEADS, WIDTH, write_model


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store"


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """A folder that stands in for every repository of the hub."""
    folder = tmp_path / "hub"
    folder.mkdir()

    def download(repository, name, local_dir, tqdm_class):
        with tqdm_class(total=4, initial=1) as bar:
            bar.update(1)
        return shutil.copy(folder / name, local_dir)

    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *names: None)
    monkeypatch.setattr(hub, "list_repo_files", lambda repository: [file.name for file in folder.iterdir()])
    monkeypatch.setattr(hub, "hf_hub_download", download)
    return folder


def quietly(stage, done):
    pass


def kept(store):
    return [path for path in store.rglob("*") if path.suffix != ".lock"]


def test_a_download_is_converted_once_and_not_kept(repository, store):
    write_model(repository)
    reports = []
    model = obtain("some/model", store, lambda *report: reports.append(report))
    assert kept(store) == [model]
    assert reports[:3] == [("downloading", 0), ("downloading", 0.5), ("converting", 0)]
    shutil.rmtree(repository)
    assert obtain("some/model", store, quietly) == model


def test_the_weights_survive_conversion_in_llamacpps_layout(tmp_path, store):
    weights = write_model(tmp_path / "tiny")
    reader = gguf.GGUFReader(obtain(str(tmp_path / "tiny"), store, quietly))
    converted = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in reader.tensors}
    size = WIDTH // HEADS
    paired = [
        head * size + row + half
        for head in range(HEADS)
        for row in range(size // 2)
        for half in (0, size // 2)
    ]
    for name, rows in [("q", paired), ("k", paired), ("v", slice(None))]:
        original = weights[f"model.layers.0.self_attn.{name}_proj.weight"]
        np.testing.assert_allclose(converted[f"blk.0.attn_{name}.weight"], original[rows], atol=8 / 4096)


def test_a_conversion_that_is_cut_short_leaves_no_model(repository, store, monkeypatch):
    write_model(repository)
    writers, real = [], gguf.GGUFWriter
    monkeypatch.setattr(convert.gguf, "GGUFWriter", lambda *args: writers.append(real(*args)) or writers[-1])

    def interrupt(stage, done):
        if stage == "converting" and done > 0.5:
            writers[0].close()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        obtain("some/model", store, interrupt)
    assert not list(store.glob("*.gguf"))
    assert [obtain("some/model", store, quietly)] == kept(store)


def test_another_family_is_refused_before_its_weights_are_downloaded(repository, store):
    write_model(repository, model_type="qwen2")
    with pytest.raises(UnusableModel, match="Name a GGUF version"):
        obtain("some/model", store, quietly)
    assert not list(store.rglob("*.safetensors"))


def test_gguf_files_are_used_as_they_are(repository, store):
    for name in ("m-Q4_K_M.gguf", "m-f16.gguf"):
        (repository / name).write_text(name)
    assert obtain("some/model", store, quietly).read_text() == "m-Q4_K_M.gguf"
    assert obtain("some/model/m-f16.gguf", store, quietly).read_text() == "m-f16.gguf"
    assert obtain(str(repository / "m-f16.gguf"), store, quietly) == repository / "m-f16.gguf"


def test_an_unclear_choice_is_left_to_the_user():
    with pytest.raises(UnusableModel, match=r"such as some/model/a\.gguf"):
        choose_gguf("some/model", ["a.gguf", "b.gguf"])


@pytest.mark.parametrize("source", ["models/typo.gguf", "/no/such/folder", "smollm"])
def test_a_mistyped_path_is_not_sought_on_the_hub(repository, store, source):
    with pytest.raises(UnusableModel, match="is no file or folder"):
        obtain(source, store, quietly)
