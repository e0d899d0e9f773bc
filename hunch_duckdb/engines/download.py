"""Getting a model's files from the Hugging Face Hub, once."""

import hashlib
import logging
import warnings
from pathlib import Path

from hunch_duckdb.errors import EngineError

_DAY_SECONDS = 86_400

log = logging.getLogger("hunch")

# Importing the Hub's client warns in a notebook that lacks ipywidgets, although its bar works without them.
warnings.filterwarnings("ignore", "IProgress not found", module=r"tqdm\.")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(repository: str, revision: str, name: str, sha256: str | None) -> Path:
    """A file from the Hugging Face cache. The Hub's client fetches a missing one, with a progress bar."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    found = try_to_load_from_cache(repository, name, revision=revision)
    if not isinstance(found, str):
        log.info("Downloading %s of %s, once.", name, repository)
        # The Hub's client cannot connect at all when this setting is over 24 days, as some use for "never".
        constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _DAY_SECONDS)
        try:
            # A public model that is pinned here needs no token, and an expired one would be refused.
            found = hf_hub_download(repository, name, revision=revision, token=False if sha256 else None)
        except Exception as error:  # The Hub's failures share no base class.
            raise EngineError(
                f"Could not download {name} of the embedded model {repository}, which is needed once: "
                f"{error}\nStored answers are kept. Check the connection to huggingface.co and run again, "
                "set HF_ENDPOINT to a mirror, or set HF_HUB_CACHE to a copy of another machine's cache."
            ) from error
    if sha256 and sha256_of(Path(found)) != sha256:
        raise EngineError(
            f"{name} of the embedded model is damaged: its SHA-256 is not the expected one. "
            f"Stored answers are kept. Delete {Path(found).resolve()} and run again to download it afresh."
        )
    return Path(found)
