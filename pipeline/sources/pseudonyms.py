"""Patient ids that keep a person's images together without saying who the person is."""

import contextlib
import hmac
import os
import secrets
from pathlib import Path

from cxrprep.cache.files import partial_beside
from cxrprep.manifests.columns import PSEUDONYM
from cxrprep.manifests.errors import InputError


def secret_key() -> bytes:
    """Return ``$CXRPREP_KEY``, else the user's own random key, which is made on first use.

    Record numbers are few enough to try them all, so a hash without a key would hide nothing. The key is kept
    away from the cache, which can then be shared.
    """
    if key := os.environ.get("CXRPREP_KEY", "").strip():
        return key.encode()
    path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "cxrprep" / "key"
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = partial_beside(path)
            partial.touch(mode=0o600)
            partial.write_text(secrets.token_hex(32))
            with contextlib.suppress(
                FileExistsError
            ):  # Of jobs that start together, the first one's key stands.
                os.link(partial, path)
            partial.unlink()
        if key := path.read_text().strip():
            return key.encode()
        raise OSError("the file is empty")
    except OSError as error:
        raise InputError(
            f"The key that pseudonymises patient ids cannot be kept in {path} ({error}). "
            "Set $CXRPREP_KEY to a long secret, the same for all your builds."
        ) from error


def key_name(key: bytes) -> str:
    """Return four digits that tell keys apart."""
    return hmac.digest(key, b"", "sha256").hex()[:4]


def pseudonym(key: bytes, identity: str) -> str:
    """Return the same id for the same key and identity in every scan and dataset. No identity gives no id."""
    identity = " ".join(identity.casefold().split())
    digest = hmac.digest(key, identity.encode(errors="replace"), "sha256").hex()[:16]
    return f"{PSEUDONYM}{key_name(key)}-{digest}" if identity else ""
