"""One name for each finding, whichever source labels it, the manifest's column for it, and the known diagnoses."""

import re
from collections.abc import Iterable, Mapping

from cxrprep.manifests.columns import OWN_FINDING
from cxrprep.manifests.labels import canonical_label, normalise_key

NO_FINDING, SUPPORT_DEVICES = "no_finding", "support_devices"

VOCABULARY: Mapping[str, tuple[str, ...]] = {
    # CheXpert's and MIMIC's, in their order.
    NO_FINDING: ("normal",),
    "enlarged_cardiomediastinum": (),
    "cardiomegaly": (),
    "lung_opacity": ("opacity", "airspace opacity"),
    "lung_lesion": ("nodule/mass", "nodule or mass"),
    "edema": ("oedema", "pulmonary edema", "pulmonary oedema"),
    "consolidation": (),
    "pneumonia": (),
    "atelectasis": (),
    "pneumothorax": (),
    "pleural_effusion": ("effusion",),
    "pleural_other": (),
    "fracture": (),
    SUPPORT_DEVICES: ("support device",),
    # NIH's.
    "infiltration": ("infiltrate", "infiltrates"),
    "mass": ("lung mass", "pulmonary mass"),
    "nodule": ("nodules", "lung nodule", "pulmonary nodule"),
    "emphysema": (),
    "fibrosis": ("pulmonary fibrosis",),
    "pleural_thickening": (),
    "hernia": (),
    # VinDr's.
    "aortic_enlargement": (),
    "calcification": (),
    "interstitial_lung_disease": ("ild",),
    "other_lesion": (),
    "clavicle_fracture": (),
    "rib_fracture": (),
    "enlarged_pulmonary_artery": ("enlarged pa",),
    "lung_cavity": ("cavitation",),
    "lung_cyst": (),
    "mediastinal_shift": (),
    "copd": (),
    "lung_tumor": ("lung tumour",),
    "tuberculosis": ("tb",),
    "other_disease": ("other diseases",),
    "covid19": (),
}
"""The findings that sources share, each with its other spellings. Case and punctuation do not count."""

_NAMES = {normalise_key(spelling): name for name, more in VOCABULARY.items() for spelling in (name, *more)}
_DIAGNOSIS = re.compile(
    "no(n)?covid(19)?|abnormal|positive|negative|asthma|influenza|ards|sars|mers|chf|(congestive)?heartfailure"
    "|(lung)?(cancer|abscess)|(pulmonary)?embolism|empyema|metastas[ie]s|benign|malignant|pleurisy"
    "|(viral|bacterial|fungal|atypical|aspiration)pneumonia|pneumonia(viral|bacterial|fungal)"
    r"|[a-z]{3,}(itis|(?<!gn)osis|ectasis|megaly|opathy|othorax)|[a-z]*(carcin|sarc|lymph|thym|theli|granul)oma"
)
"""Other words by which chest images are sorted, and the endings that make a word a disease."""


def is_known_class(label: str) -> bool:
    """Whether a canonical label is a finding of the vocabulary, or another diagnosis.

    Examples
    --------
    >>> [is_known_class(name) for name in ("covid19", "copd", "sarcoidosis", "diagnosis", "north")]
    [True, True, True, False, False]
    """
    return canonical_finding(label) in VOCABULARY or _DIAGNOSIS.fullmatch(normalise_key(label)) is not None


def canonical_finding(text: str) -> str:
    """Return the vocabulary's name for a finding, or else the text in lower case.

    Examples
    --------
    >>> [canonical_finding(text) for text in ("Effusion", "No Finding", "Nodule/Mass", "Kerley lines")]
    ['pleural_effusion', 'no_finding', 'lung_lesion', 'kerley lines']
    """
    label = canonical_label(text)
    return label if label.endswith(("-", "?")) else _NAMES.get(normalise_key(label), label)


def finding_column(name: str) -> str:
    """Return the column of a finding. The user's own have a prefix, which tells them from other columns."""
    return name if name in VOCABULARY else OWN_FINDING + name


def findings_among(columns: Iterable[str]) -> list[str]:
    """Return the findings whose columns these are."""
    return [column.removeprefix(OWN_FINDING) for column in columns if is_finding_column(column)]


def is_finding_column(column: str) -> bool:
    """Return whether a manifest's column is named as `finding_column` names them."""
    return column in VOCABULARY or column.startswith(OWN_FINDING)
