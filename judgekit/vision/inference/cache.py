"""On-disk cache of model files, each built once from a download or from a local model directory."""

import hashlib
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock

from judgekit.records.errors import make_input_error
from judgekit.records.filesystem import read_bytes, write_atomically
from judgekit.vision.inference.hub import WEIGHTS_FILENAME, download_file
from judgekit.vision.inference.model_configs import GRAPH_VERSION, EncoderConfig


def get_cache_directory() -> Path:
    """Return `JUDGEKIT_CACHE` if it is set, otherwise the `judgekit` directory in the user's cache directory."""
    if configured_directory := os.environ.get("JUDGEKIT_CACHE"):
        return Path(configured_directory)
    platform_directory = {"win32": "AppData/Local", "darwin": "Library/Caches"}.get(sys.platform, ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / platform_directory) / "judgekit"


def ensure_graph_file(config: EncoderConfig, model_directory: str | None) -> Path:
    """Return the path of the encoder's cached ONNX graph, building it on a cache miss."""

    def build_content(weights_path: Path) -> bytes:
        from judgekit.vision.inference.vit_graph import build_vit_graph

        return build_vit_graph(config, weights_path)

    return ensure_cached_file(
        f"{config.name}-{GRAPH_VERSION}.onnx",
        config.repository,
        WEIGHTS_FILENAME,
        model_directory,
        build_content,
        config.revision,
    )


def ensure_vocabulary_file(config: EncoderConfig, model_directory: str | None) -> Path:
    """Return the path of the text encoder's cached SentencePiece model, fetching it on a cache miss."""
    read_vocabulary = partial(read_bytes, max_bytes=50_000_000)
    return ensure_cached_file(
        f"{config.name}.model", config.repository, "spiece.model", model_directory, read_vocabulary, config.revision
    )


def ensure_cached_file(
    cache_filename: str,
    repository: str,
    source_filename: str,
    model_directory: str | None,
    build_content: Callable[[Path], bytes],
    revision: str | None = None,
) -> Path:
    """Return the path of the cached output of `build_content` for the file `source_filename` of `repository`.

    The source is read from `model_directory` if that is set, and downloaded otherwise. A cache hit never uses the
    network. Raises InputError if the source is unavailable or the cache cannot be written.
    """
    local_path = Path(model_directory, source_filename) if model_directory else None
    if local_path and not local_path.is_file():
        raise make_input_error(f"has no {source_filename}; copy that file of {repository} into it", local_path.parent)
    cache_path = get_cache_directory() / (
        f"{_fingerprint_file(local_path)}-{cache_filename}" if local_path else cache_filename
    )
    if cache_path.is_file():
        return cache_path
    try:
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{cache_path}.lock"):
            if not cache_path.is_file():
                write_atomically(
                    cache_path, build_content(local_path or download_file(repository, source_filename, revision))
                )
    except OSError as error:
        message = f"cannot cache the model {repository} ({error}); set JUDGEKIT_CACHE to a directory with 1 GB free"
        raise make_input_error(message, cache_path.parent) from None
    return cache_path


def _fingerprint_file(path: Path) -> str:
    status = path.stat()
    return hashlib.sha256(f"{path.resolve()} {status.st_size} {status.st_mtime_ns}".encode()).hexdigest()[:12]
