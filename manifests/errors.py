"""Errors whose message is meant for the user. The commands print them without a traceback."""


class CxrError(Exception):
    """Something the user can put right. The message says what happened, to what, and what to do next."""


class InputError(CxrError, ValueError):
    """A file, table or setting that cannot be used as given."""


class UnreadableImageError(InputError):
    """One image that cannot be decoded. In a build it fails its own row only."""


class CacheError(CxrError):
    """A cache that is missing, unfinished or damaged."""


class DownloadError(CxrError):
    """A dataset, or some of its files, that could not be fetched."""


class DivergedError(CxrError):
    """Training whose loss stopped being a number."""
