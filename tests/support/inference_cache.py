"""Runs each model once per distinct input in a test session. Many tests embed the same example and pool images."""

import hashlib
import os
import pickle

import pytest

from judgekit.records.filesystem import write_atomically


@pytest.fixture(scope="session")
def inference_cache_directory(tmp_path_factory):
    """Return a directory that this session's pytest-xdist workers share, and that no later session reads."""
    base_directory = tmp_path_factory.getbasetemp()
    directory = (base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory) / "inference"
    directory.mkdir(exist_ok=True)
    return directory


@pytest.fixture(scope="session", autouse=True)
def cached_inference(request, inference_cache_directory):
    if not any(item.get_closest_marker("model") for item in request.session.items):
        yield
        return
    from onnxruntime import InferenceSession

    run_model = InferenceSession.run

    def run_cached(session, output_names, inputs):
        key = hashlib.sha256(repr((session._model_path, session._model_bytes, output_names)).encode())
        for name, array in sorted(inputs.items()):
            key.update(repr((name, array.shape, array.dtype)).encode() + array.tobytes())
        path = inference_cache_directory / key.hexdigest()
        if not path.exists():
            write_atomically(path, pickle.dumps(run_model(session, output_names, inputs)))
        return pickle.loads(path.read_bytes())

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(InferenceSession, "run", run_cached)
        yield
