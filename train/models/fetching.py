"""Downloads starting weights ahead of training. Only GoogLeNet's make it import torch."""

from pathlib import Path

from cxrprep.manifests.errors import InputError
from cxrprep.train.models.designs import IMAGENET
from cxrprep.train.models.hub import fetch_weights

GOOGLENET = "googlenet"


def fetch(*names: str) -> dict[str, Path]:
    """Download starting weights to where training looks for them, as ``cxrtrain fetch`` does.

    They are kept under ``$HF_HOME``, and GoogLeNet's under ``$TORCH_HOME``. What is there is not downloaded again.

    Parameters
    ----------
    *names : str
        Backbones, ``googlenet``, or Hugging Face repositories. The default is all that the presets start from.

    Returns
    -------
    dict of str to Path
        Each one's file.

    Raises
    ------
    InputError
        If a name is unknown, or its weights cannot be downloaded.

    Examples
    --------
    >>> fetch("resnet18")["resnet18"].name  # doctest: +SKIP
    'model.safetensors'
    >>> fetch("not a name")
    Traceback (most recent call last):
    cxrprep.manifests.errors.InputError: ...
    """
    return {
        name: googlenet_file() if name.lower() == GOOGLENET else fetch_weights(name)
        for name in names or (*IMAGENET, GOOGLENET)
    }


def googlenet_file() -> Path:
    """Return GoogLeNet's ImageNet weights, which come from PyTorch's own site, where torchvision keeps them."""
    import torch
    from torchvision.models import GoogLeNet_Weights

    url = GoogLeNet_Weights.IMAGENET1K_V1.url
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.is_file():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path), hash_prefix=path.stem.rpartition("-")[2])
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"Could not get GoogLeNet's weights from {url} ({error}). If this machine has no network, run "
                f"`cxrtrain fetch {GOOGLENET}` on one that has, with TORCH_HOME set to a folder that both can read. "
                "Or give --weights FILE, or --weights none."
            ) from error
    return path
