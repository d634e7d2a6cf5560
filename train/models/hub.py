"""Where the file of some starting weights is. Imports torch only to look up a backbone of timm's."""

import hashlib
import re
from pathlib import Path

from cxrprep.manifests.errors import InputError
from cxrprep.train.models.designs import IMAGENET
from cxrprep.train.models.timm_names import is_backbone, own_repository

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
    """Download a backbone's own weights, or a repository's."""
    if _REPOSITORY.fullmatch(name):
        return download(name)
    if not is_backbone(name.lower()):
        raise InputError(
            f"{name!r} is not one of {', '.join(IMAGENET)}, a model of timm, or a repository such as OWNER/NAME."
        )
    return download(own_repository(name.lower()))


def _resolve(weights: str, backbone: str) -> str | Path | None:
    """Return the repository or the file that ``weights`` stands for."""
    if weights.lower() == "none":
        return None
    if weights.lower() == "imagenet":
        return own_repository(backbone)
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
    origin = _resolve(weights, backbone)
    return download(origin) if isinstance(origin, str) else origin


def describe_weights(weights: str, backbone: str) -> str:
    """Name the starting ``weights``, for the results."""
    origin = _resolve(weights, backbone)
    if isinstance(origin, Path):
        with origin.open("rb") as file:
            return f"{origin.name} (SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()[:12]})"
    if origin in IMAGENET.values():
        return f"ImageNet ({origin})"
    return origin or "random"


def local_files(*weights: str) -> list[Path]:
    """Return those of some starting weights that are the user's files."""
    return [path for name in weights if (path := Path(name).expanduser()).is_file()]
