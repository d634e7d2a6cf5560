"""The patients of cached datasets, from their manifests, their files' bytes and their copies."""

import numpy as np
import pandas as pd

from cxrprep.cache.dataset import Dataset
from cxrprep.manifests.columns import DATASET
from cxrprep.manifests.patients import Patients, find_patients
from cxrprep.train.audit.copies import find_copies


def pooled_manifest(*datasets: Dataset) -> pd.DataFrame:
    """Return the manifests laid end to end, with the built dataset that each row is from."""
    manifests = [
        data.manifest if DATASET in data.manifest else data.manifest.assign(**{DATASET: data.name})
        for data in datasets
    ]
    return manifests[0] if len(manifests) == 1 else pd.concat(manifests, ignore_index=True).fillna("")


def patients_of(*datasets: Dataset) -> tuple[Patients, pd.DataFrame]:
    """Return the patients of the datasets laid end to end, and the `find_copies` that helped to join them."""
    copies = find_copies(*datasets)
    files = np.array([original for data in datasets for original in data.originals], dtype=object)
    codes = pd.factorize(files)[0]
    firsts = np.unique(codes, return_index=True)[1][codes]
    same_bytes = np.column_stack([firsts, np.arange(len(files))])[files != ""]
    return find_patients(pooled_manifest(*datasets), np.vstack([copies[["a", "b"]], same_bytes])), copies
