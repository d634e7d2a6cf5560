"""Real DICOM files for tests."""

from cxrprep.pipeline.readers.dicom_writer import dicom_bytes


def write_dicom(path, pixels, **tags):
    """Write ``pixels`` and return the path. Tags are DICOM keywords; see `dicom_bytes` for the defaults."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(dicom_bytes(pixels, **tags))
    return path
