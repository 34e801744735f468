import shutil
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file

from judgekit.records.errors import InputError
from judgekit.vision.inference.encoders import ImageEncoder, TextEncoder
from judgekit.vision.inference.hub import download_file
from judgekit.vision.inference.model_configs import DINOV2, GRAPH_VERSION


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("JUDGEKIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def disable_downloads(monkeypatch):
    def raise_connection_error(*_, **__):
        raise ConnectionError("no route to the hub\nand a long trace")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_connection_error)


@pytest.mark.model
def test_concurrent_processes_build_one_graph_that_loads_offline(cache_directory, monkeypatch):
    load_script = "from judgekit.vision.inference.encoders import ImageEncoder; ImageEncoder('dinov2')"
    processes = [subprocess.Popen([sys.executable, "-c", load_script]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert [path.suffix for path in cache_directory.iterdir() if path.suffix != ".lock"] == [".onnx"]
    disable_downloads(monkeypatch)
    assert ImageEncoder("dinov2").embed_image(np.zeros((9, 5, 4), np.uint8)).shape == (384,)


def test_failed_download_reports_hint_and_caches_nothing(cache_directory, monkeypatch):
    disable_downloads(monkeypatch)
    with pytest.raises(InputError, match=r"facebook/dinov2-small: .*\(no route to the hub\).*`folder`"):
        ImageEncoder("dinov2")
    assert not list(cache_directory.glob("*.onnx"))


@pytest.mark.model
def test_model_directory_needs_no_download_and_is_reloaded_on_change(tmp_path, monkeypatch):
    shutil.copyfile(
        download_file(DINOV2.repository, "model.safetensors", DINOV2.revision), tmp_path / "model.safetensors"
    )
    disable_downloads(monkeypatch)
    assert ImageEncoder("dinov2", str(tmp_path)).embed_image(np.zeros((9, 5, 4), np.uint8)).shape == (384,)
    with pytest.raises(InputError, match="does not contain the weights of google/siglip"):
        ImageEncoder("siglip", str(tmp_path))
    save_file({"other": np.zeros(3)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="does not contain the weights of facebook/dinov2-small"):
        ImageEncoder("dinov2", str(tmp_path))


def test_missing_or_corrupt_model_file_reports_error(tmp_path):
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        ImageEncoder("dinov2", str(tmp_path))
    for name in ("model.safetensors", "spiece.model"):
        (tmp_path / name).write_text("Git LFS pointer")
    with pytest.raises(InputError, match="does not contain the weights"):
        ImageEncoder("dinov2", str(tmp_path))
    with pytest.raises(InputError, match=r"is not the spiece\.model"):
        TextEncoder(str(tmp_path))


def test_corrupt_graph_reports_its_path(cache_directory):
    cache_directory.mkdir()
    (cache_directory / f"dinov2-{GRAPH_VERSION}.onnx").write_bytes(b"truncated")
    with pytest.raises(InputError, match=r"\.onnx: cannot be loaded.*delete it"):
        ImageEncoder("dinov2")


def test_unwritable_cache_reports_environment_variable(cache_directory):
    cache_directory.write_text("not a directory")
    with pytest.raises(InputError, match="JUDGEKIT_CACHE"):
        ImageEncoder("dinov2")
