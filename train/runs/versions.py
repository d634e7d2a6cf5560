"""The software and the starting weights that made a run, as a methods section names them."""

import contextlib
import platform
import re
import sys
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path

_LIBRARIES = {
    "cxrprep": "cxrprep",
    "torch": "torch",
    "torchvision": "torchvision",
    "timm": "timm",
    "numpy": "numpy",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
}
"""Each one's distribution, by the name that it is imported under."""
_REPOSITORY = re.compile(r"\w[\w.-]*/\w(?:[\w.-]*\w)?")


def current_versions(model: Mapping[str, str]) -> dict[str, str]:
    """Return the version of Python and of each library in use, then each hub repository's revision.

    The repositories are those that a learner's description of its ``model`` names, as ``OWNER/NAME``.
    """
    versions = {"Python": platform.python_version()}
    for module, distribution in _LIBRARIES.items():
        with contextlib.suppress(metadata.PackageNotFoundError):
            if module in sys.modules:
                versions[distribution] = metadata.version(distribution)
    for repository in _REPOSITORY.findall(" ".join(model.values())):
        if revision := _hub_revision(repository):
            versions[repository] = revision
    return versions


def merged_versions(trainings: Iterable[Mapping[str, Mapping[str, str]]]) -> dict[str, str]:
    """Return the versions that some members recorded, joined by "and" where a run was resumed with others."""
    recorded = [training.get("versions", {}) for training in trainings]
    names = dict.fromkeys(name for each in recorded for name in each)
    return {
        name: " and ".join(dict.fromkeys(each[name] for each in recorded if name in each)) for name in names
    }


def _hub_revision(repository: str) -> str:
    """Return the commit that the hub's cache holds weights of. It names the folder that they lie in."""
    from huggingface_hub import try_to_load_from_cache

    with contextlib.suppress(ValueError):  # Not every text with a slash is a repository's name.
        if isinstance(path := try_to_load_from_cache(repository, "model.safetensors"), str):
            return Path(path).parent.name
    return ""
