"""Where the file of some starting weights is. Imports no torch."""

import hashlib
import re
from pathlib import Path

from cxrprep.manifests.errors import InputError
from cxrprep.train.models.designs import IMAGENET

_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_ENDINGS = (".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".tar")


def download(repository: str) -> Path:
    """Return a repository's ``model.safetensors``. The network is used only if the hub's cache lacks it."""
    import huggingface_hub

    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, "model.safetensors")
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # The hub's errors share no base, and its HTTP library varies by version.
        raise InputError(
            f"Could not get the weights {repository} from the Hugging Face hub ({type(error).__name__}). "
            f"Check the name. If this machine has no network, run `cxrtrain fetch {repository}` on one that "
            "has, with HF_HOME set to a folder that both can read. Or give --weights FILE, or --weights none."
        ) from error


def fetch_weights(name: str) -> Path:
    """Download a backbone's ImageNet weights, or a repository's."""
    repository = IMAGENET.get(name.lower(), name)
    if not _REPOSITORY.fullmatch(repository):
        raise InputError(f"{name!r} is not one of {', '.join(IMAGENET)}, or a repository such as OWNER/NAME.")
    return download(repository)


def _source(weights: str, backbone: str) -> str | Path | None:
    """Return the repository or the file that ``weights`` stands for."""
    if weights.lower() == "none":
        return None
    if weights.lower() == "imagenet":
        return IMAGENET[backbone]
    path = Path(weights).expanduser()
    if path.is_file():
        return path
    if _REPOSITORY.fullmatch(weights) and not weights.lower().endswith(_FILE_ENDINGS):
        return weights
    raise InputError(
        f"There is no weights file {weights}. "
        "Give a file, imagenet, none, or a hub repository such as timm/resnet50.a1_in1k."
    )


def locate(weights: str, backbone: str) -> Path | None:
    """Return the file for ``imagenet``, a hub repository or a path, and None for ``none``."""
    source = _source(weights, backbone)
    return download(source) if isinstance(source, str) else source


def describe_weights(weights: str, backbone: str) -> str:
    """Say which start ``weights`` is, for the results."""
    source = _source(weights, backbone)
    if isinstance(source, Path):
        with source.open("rb") as file:
            return f"{source.name} (SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()[:12]})"
    if source in IMAGENET.values():
        return f"ImageNet ({source})"
    return source or "random"
