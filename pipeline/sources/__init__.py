"""The datasets that can be read. A new one is a module with a ``scan`` function and an entry here."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Source:
    scanner: str
    """``module:function`` of ``scan(root: Path, options: ScanOptions) -> Found``, imported when it is used."""
    summary: str
    tree: str
    """What the root is expected to hold."""
    download: str = ""
    makes_root: bool = False
    """The scanner writes the images itself."""


def _tcia(scanner: str, collection: str, summary: str) -> Source:
    return Source(
        scanner=f"cxrprep.pipeline.sources.tcia:{scanner}",
        summary=summary,
        tree=f"manifest-*/{collection}/<patient>/<study>/<series>/1-1.dcm   (NBIA Data Retriever), or\n"
        f"{collection.lower().replace('-', '_')}/<patient>/<study UID>/DX_<series UID>/*.dcm   (IDC)",
        download=f"https://www.cancerimagingarchive.net/collection/{collection.lower()}/",
    )


SOURCES: Mapping[str, Source] = {
    "bimcv": Source(
        scanner="cxrprep.pipeline.sources.bimcv:scan",
        summary="BIMCV-COVID19+ and -, unpacked or as .tar.gz parts",
        tree="sub-S*/ses-E*/mod-rx/sub-S*_ses-E*_..._dx.png, each with its .json, or\n"
        "covid19_posi_subjects_partaa.tar.gz, covid19_posi_subjects_partab.tar.gz ...",
        download="https://bimcv.cipf.es/bimcv-projects/bimcv-covid19/",
    ),
    "covidx": Source(
        scanner="cxrprep.pipeline.sources.covidx:scan",
        summary="COVIDx, any version, with two-class or three-class lists",
        tree="train/<images>\ntest/<images>\ntrain.txt and test.txt, or train_COVIDx9A.txt and test_COVIDx9A.txt",
        download="https://www.kaggle.com/datasets/andyczhao/covidx-cxr2 (images) and "
        "https://github.com/lindawangg/COVID-Net/tree/master/labels (three-class lists)",
    ),
    "ar": _tcia("scan_ar", "COVID-19-AR", "COVID-19-AR (Arkansas), DICOM"),
    "ricord": _tcia("scan_ricord", "MIDRC-RICORD-1C", "MIDRC-RICORD-1c, DICOM"),
    "ir": Source(
        scanner="cxrprep.pipeline.sources.ir:scan",
        summary="The COVID-19 Image Repository (Hannover), PNG or NIfTI",
        tree="data.csv\npng/<image_id>.png, or <image_id>.nii.gz in any folder",
        download="https://github.com/ml-workgroup/covid-19-image-repository",
    ),
    "sbu": _tcia("scan_sbu", "COVID-19-NY-SBU", "COVID-19-NY-SBU (Stony Brook), DICOM"),
    "pocus": Source(
        scanner="cxrprep.pipeline.sources.pocus:scan",
        summary="POCUS lung ultrasound, videos and stills",
        tree="dataset_metadata.csv\npocus_videos/convex/<videos>\npocus_images/convex/<stills>",
        download="https://github.com/jannisborn/covid19_ultrasound (its data folder)",
    ),
    "chexpert": Source(
        scanner="cxrprep.pipeline.sources.chexpert:scan",
        summary="CheXpert with its 14 findings, for pre-training",
        tree="train.csv\nvalid.csv\ntrain/patient*/study*/view1_frontal.jpg\nvalid/patient*/study*/view1_frontal.jpg",
        download="https://stanfordmlgroup.github.io/competitions/chexpert/",
    ),
    "folder": Source(
        scanner="cxrprep.pipeline.sources.folder:scan",
        summary="Your own images, one sub-folder a class",
        tree="<class>/<images>, or\ntrain/<class>/<images> and test/<class>/<images>, or\n<images>, if unlabelled",
    ),
    "table": Source(
        scanner="cxrprep.pipeline.sources.table:scan",
        summary="Your own images, listed in a CSV, TSV or xlsx table",
        tree="the files named in the path column of the table given with --manifest",
    ),
    "demo": Source(
        scanner="cxrprep.pipeline.sources.demo:scan",
        summary="Synthetic phantoms, made on the spot",
        tree="nothing: the phantoms are written there",
        makes_root=True,
    ),
}

ALIASES: Mapping[str, str] = {"1c": "ricord"}
