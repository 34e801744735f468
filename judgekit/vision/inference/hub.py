"""Model file downloads from the Hugging Face Hub. The hub's client caches, retries and resumes them."""

import logging
from pathlib import Path

from judgekit.records.errors import make_input_error

logger = logging.getLogger(__name__)

WEIGHTS_FILENAME = "model.safetensors"
# The HTTP client passes its timeout to epoll, which overflows above 2**31 - 1 milliseconds (about 25 days).
MAX_TIMEOUT_SECONDS = 86_400


def download_file(repository: str, filename: str, revision: str | None = None) -> Path:
    """Return the path of `filename` in the hub's local cache, downloading it from `repository` if necessary.

    Raises InputError if the download fails.
    """
    import huggingface_hub
    from huggingface_hub import constants

    # These environment settings override the arguments of hf_hub_download, so they are capped where it reads them.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_SECONDS)
    logger.info("Fetching %s from %s at revision %s", filename, repository, revision or "main")
    try:
        return Path(huggingface_hub.hf_hub_download(repository, filename, revision=revision))
    except Exception as error:  # the hub's errors and its HTTP client's have no other base class in common
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise make_input_error(
            f"could not be downloaded from Hugging Face ({cause}). Check the connection and try again, "
            f"or put its {filename} in a `folder` as docs/local-judges.md describes",
            repository,
        ) from None
