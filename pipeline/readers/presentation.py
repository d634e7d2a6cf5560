"""Flags for a frame that, by its header, will not look as a chest radiograph is expected to."""

from cxrprep.pipeline.readers.greyscale import Header, text

_FOR_PROCESSING = tuple(f"1.2.840.10008.5.1.4.1.1.1.{kind}.1" for kind in "123")
"""The storage classes for DX, mammograms and intra-oral images that hold the detector's raw values."""


def presentation_flags(header: Header) -> list[str]:
    """Return flags for raw detector values, and for a Patient Orientation (PS3.3 C.7.6.1.1.1) that is unusual.

    Nothing is turned, because exports often keep the attribute after turning the pixels.
    """
    flags = []
    intent, storage_class = text(header, "PresentationIntentType"), text(header, "SOPClassUID")
    if intent == "FOR PROCESSING" or storage_class in _FOR_PROCESSING:
        flags.append("for processing")
    # Where the rows and the columns lead. A plane without a head or a foot, as in axial CT, has no upright.
    directions = [value[:1] for value in text(header, "PatientOrientation").split("\\")]
    if len(directions) == 2 and {"H", "F"}.intersection(directions):
        if directions[1] != "F":
            flags.append("orientation is not upright")
        elif directions[0] == "R":
            flags.append("orientation is mirrored")
    return flags
