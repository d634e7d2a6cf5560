"""Keyed hashes that keep a person's images together without saying who the person is."""

import contextlib
import hmac
import os
import re
import secrets
import tempfile
from pathlib import Path

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.ids import is_placeholder, normalise_id

PSEUDONYM = re.compile(r"anon-([0-9a-f]{4})-[0-9a-f]{16}")
"""Its group is the `key_name`."""


def _key_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "cxrprep" / "key"


def existing_key() -> bytes | None:
    """Return ``$CXRPREP_KEY``, else the key in the user's file, else None."""
    key = os.environ.get("CXRPREP_KEY", "").strip()
    with contextlib.suppress(OSError, RuntimeError):  # RuntimeError: the user has no home.
        key = key or _key_file().read_text().strip()
    return key.encode() or None


def secret_key() -> bytes:
    """Return the `existing_key`, or make the user a random one.

    Record numbers are few enough to try them all, so a hash without a key would hide nothing. The key is kept
    away from the cache, which can then be shared.
    """
    if key := existing_key():
        return key
    try:
        path = _key_file()
        path.parent.mkdir(parents=True, exist_ok=True)
        # Only its owner can read a temporary file. Of jobs that start together, the first one's key stands.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as new, contextlib.suppress(FileExistsError):
            new.write(secrets.token_hex(32))
            new.flush()
            os.link(new.name, path)
        if key := existing_key():
            return key
        raise OSError(f"{path} is empty or unreadable")
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"The key that pseudonymises patient ids cannot be kept ({error}). "
            "Set $CXRPREP_KEY to a long secret, the same for all your builds."
        ) from error


def key_name(key: bytes) -> str:
    """Return four digits that tell keys apart."""
    return hmac.digest(key, b"", "sha256").hex()[:4]


def pseudonyms(key: bytes, identities: list[str]) -> list[str]:
    """Return each id's or name's pseudonym, the same in every dataset. An empty text gives an empty one."""
    prefix = f"anon-{key_name(key)}-"
    made = {}
    for text in set(identities):
        normal = normalise_id(text).encode(errors="replace")
        made[text] = prefix + hmac.digest(key, normal, "sha256").hex()[:16] if normal else ""
    return [made[text] for text in identities]


def given_id_pseudonyms(key: bytes, ids: list[str]) -> list[str]:
    """Return the pseudonym that each plain id would have in a header; nothing for a pseudonym or placeholder."""
    plain = ["" if PSEUDONYM.fullmatch(text) or is_placeholder(text) else text for text in ids]
    return pseudonyms(key, plain)
