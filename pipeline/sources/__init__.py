"""The adapters, each of which reads one dataset's layout, and their table `SOURCES`.

A new one is a TOML file in `described`, or else a module with a ``scan`` function; then an entry here, and a sample
tree for the contract test. Adapters are built from `cxrprep.pipeline.scan`, and
`cxrprep.pipeline.inputs.datasets.scan_source` calls them by name. `user` runs the user's own function in their place.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Adapter:
    """The code that reads one layout of files, and what to tell a user whose root does not have it."""

    function: str = ""
    """``module:function`` of ``scan(root: Path, options: ScanOptions) -> ScanResult``, imported when it is used.

    Without one, the source is `described` by the TOML file of its name.
    """
    tree: str
    """What the root is expected to hold."""
    download: str = ""
    makes_root: bool = False
    """The adapter writes the images itself."""


def _tcia(function: str, collection: str) -> Adapter:
    return Adapter(
        function=f"cxrprep.pipeline.sources.tcia:{function}",
        tree=f"manifest-*/{collection}/<patient>/<study>/<series>/1-1.dcm   (NBIA Data Retriever), or\n"
        f"{collection.lower().replace('-', '_')}/<patient>/<study UID>/DX_<series UID>/*.dcm   (IDC)",
        download=f"https://www.cancerimagingarchive.net/collection/{collection.lower()}/",
    )


SOURCES: Mapping[str, Adapter] = {
    "bimcv": Adapter(
        function="cxrprep.pipeline.sources.bimcv:scan",
        tree="sub-S*/ses-E*/mod-rx/sub-S*_ses-E*_..._dx.png, each with its .json, or\n"
        "covid19_posi_subjects_partaa.tar.gz, covid19_posi_subjects_partab.tar.gz ...",
        download="https://bimcv.cipf.es/bimcv-projects/bimcv-covid19/",
    ),
    "covidx": Adapter(
        function="cxrprep.pipeline.sources.covidx:scan",
        tree="train/<images>\ntest/<images>\ntrain.txt and test.txt, or train_COVIDx9A.txt and test_COVIDx9A.txt",
        download="https://www.kaggle.com/datasets/andyczhao/covidx-cxr2 (images) and "
        "https://github.com/lindawangg/COVID-Net/tree/master/labels (three-class lists)",
    ),
    "ar": _tcia("scan_ar", "COVID-19-AR"),
    "ricord": _tcia("scan_ricord", "MIDRC-RICORD-1C"),
    "ir": Adapter(
        function="cxrprep.pipeline.sources.ir:scan",
        tree="data.csv\npng/<image_id>.png, or <image_id>.nii.gz in any folder",
        download="https://github.com/ml-workgroup/covid-19-image-repository",
    ),
    "sbu": _tcia("scan_sbu", "COVID-19-NY-SBU"),
    "pocus": Adapter(
        function="cxrprep.pipeline.sources.pocus:scan",
        tree="dataset_metadata.csv\npocus_videos/convex/<videos>\npocus_images/convex/<stills>",
        download="https://github.com/jannisborn/covid19_ultrasound (its data folder)",
    ),
    "chexpert": Adapter(
        tree="train.csv\nvalid.csv\ntrain/patient*/study*/view1_frontal.jpg\nvalid/patient*/study*/view1_frontal.jpg",
        download="https://stanfordmlgroup.github.io/competitions/chexpert/\n"
        "Register, and accept the research use agreement. Take CheXpert-v1.0-small, or the full release.",
    ),
    "nih": Adapter(
        tree="Data_Entry_2017_v2020.csv\ntrain_val_list.txt\ntest_list.txt\n"
        "images/00000001_000.png ..., from the 12 archives images_001.tar.gz ...",
        download="https://nihcc.app.box.com/v/ChestXray-NIHCC\n"
        "No account is needed. Take the three tables, and the 12 archives in its images folder.",
    ),
    "rsna": Adapter(
        function="cxrprep.pipeline.sources.rsna:scan",
        tree="stage_2_train_labels.csv\nstage_2_detailed_class_info.csv\nstage_2_train_images/<exam>.dcm\n"
        "pneumonia-challenge-dataset-mappings_2018.json, for the patients",
        download="https://www.kaggle.com/competitions/rsna-pneumonia-detection-challenge and "
        "https://s3.amazonaws.com/east1.public.rsna.org/AI/2018/pneumonia-challenge-dataset-mappings_2018.json",
    ),
    "kermany": Adapter(
        tree="train/NORMAL/IM-0115-0001.jpeg ...\ntrain/PNEUMONIA/person1_bacteria_1.jpeg ...\nval/ and test/ likewise",
        download="https://www.kaggle.com/datasets/paultimothymooney/chest-xray-pneumonia",
    ),
    "mimic": Adapter(
        tree="mimic-cxr-2.0.0-metadata.csv.gz\nmimic-cxr-2.0.0-chexpert.csv.gz\nmimic-cxr-2.0.0-split.csv.gz\n"
        "files/p10/p10000032/s50414267/<dicom_id>.jpg ...\npatients.csv.gz of MIMIC-IV, for sex and age",
        download="https://physionet.org/content/mimic-cxr-jpg/\n"
        "Become a credentialed user, and sign the data use agreement. Take this JPG release, not the DICOM one.\n"
        "The optional patients.csv.gz is in the hosp folder of https://physionet.org/content/mimiciv/",
    ),
    "padchest": Adapter(
        tree="PADCHEST_chest_x_ray_images_labels_160K_01.02.19.csv.gz\n"
        "<ImageID>.png in any folders, from the archives 0.zip to 50.zip and 54.zip",
        download="https://bimcv.cipf.es/bimcv-projects/padchest/\n"
        "Accept the research use agreement. Take the table, and the numbered archives of the complete dataset.",
    ),
    "vindr": Adapter(
        tree="annotations/image_labels_train.csv and image_labels_test.csv, or Kaggle's train.csv\n"
        "train/<image_id>.dicom\ntest/<image_id>.dicom",
        download="https://physionet.org/content/vindr-cxr/ or "
        "https://www.kaggle.com/competitions/vinbigdata-chest-xray-abnormalities-detection\n"
        "PhysioNet needs a credentialed account and its data use agreement; Kaggle, that you accept the rules.\n"
        "Only PhysioNet has the test images' labels.",
    ),
    "folder": Adapter(
        function="cxrprep.pipeline.sources.folder:scan",
        tree="<class>/<images>, or\ntrain/<class>/<images> and test/<class>/<images>, or\n<images>, if unlabelled",
    ),
    "table": Adapter(
        function="cxrprep.pipeline.sources.table:scan",
        tree="the files named in the path column of the table given with --manifest",
    ),
    "demo": Adapter(
        function="cxrprep.pipeline.sources.demo:scan",
        tree="nothing: the phantoms are written there",
        makes_root=True,
    ),
}

ALIASES: Mapping[str, str] = {"1c": "ricord"}
