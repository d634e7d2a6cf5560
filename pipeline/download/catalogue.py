"""Where each dataset that we can fetch is kept. What to fetch by hand for the others is with their adapters."""

from collections.abc import Mapping
from dataclasses import dataclass

from cxrprep.pipeline.download.git import Repository
from cxrprep.pipeline.download.idc import Idc
from cxrprep.pipeline.download.kaggle import Kaggle
from cxrprep.pipeline.download.remote import Host
from cxrprep.pipeline.download.web import WebFile
from cxrprep.pipeline.download.webdav import Share
from cxrprep.pipeline.sources import tcia


@dataclass(frozen=True)
class Hosted:
    """A dataset's terms, and the places that hold its files."""

    licence: str
    hosts: tuple[Host, ...]


_COVID_NET = "https://github.com/lindawangg/COVID-Net"

HOSTED: Mapping[str, Hosted] = {
    "ar": Hosted("CC BY 4.0; cite doi:10.7937/tcia.2020.py71-5978", (Idc(tcia.AR),)),
    "ricord": Hosted("CC BY-NC 4.0 (no commercial use); cite doi:10.7937/91ah-v663", (Idc(tcia.RICORD),)),
    "sbu": Hosted("CC BY 4.0; cite doi:10.7937/tcia.bbag-2923", (Idc(tcia.SBU),)),
    "bimcv": Hosted(
        "BIMCV's research use agreement; no part may be passed on",
        (Share(agreement="https://bimcv.cipf.es/bimcv-projects/bimcv-covid19/"),),
    ),
    "covidx": Hosted(
        "the lists AGPL-3.0; each image keeps its origin's terms, some of them non-commercial",
        (
            Repository(
                url=_COVID_NET,
                commit="5d4f01c9b9c4ac6534826f4d28ea1268500c1524",
                take=r"labels/train_COVIDx_CXR-3A\.txt",
                save_as="train_COVIDx_CXR-3A.txt",
            ),
            # The test list has had the same bytes since version 8.
            Repository(
                url=_COVID_NET,
                commit="3435782e4f3cc9d2799b1b13484c636028fa6c71",
                take=r"labels/test_COVIDx8A\.txt",
                save_as="test_COVIDx_CXR-3A.txt",
            ),
            Kaggle(name="andyczhao/covidx-cxr2", version=7, skip="competition_test/"),
        ),
    ),
    "rsna": Hosted(
        "the rules of the RSNA Pneumonia Detection Challenge, which you accept on Kaggle",
        (
            Kaggle(
                name="rsna-pneumonia-detection-challenge", skip="stage_2_test_images/", size=3_600_000_000
            ),
            # Says which exams are one patient's.
            WebFile(
                "https://s3.amazonaws.com/east1.public.rsna.org/AI/2018/pneumonia-challenge-dataset-mappings_2018.json"
            ),
        ),
    ),
    "kermany": Hosted(
        "CC BY 4.0; cite doi:10.17632/rscbjbr9sj.2",
        # The archive holds a second copy of itself.
        (
            Kaggle(
                name="paultimothymooney/chest-xray-pneumonia",
                version=2,
                skip="^chest_xray/chest_xray/",
                size=1_200_000_000,
            ),
        ),
    ),
    "ir": Hosted(
        "CC BY 3.0; cite doi:10.6084/m9.figshare.12275009",
        (
            Repository(
                url="https://github.com/ml-workgroup/covid-19-image-repository",
                commit="ad7ab099b425f16e06bba22322336b7d6a732965",
                take=r"data\.csv|LICENSE|png/\w+\.png",
                size=52_000_000,
            ),
        ),
    ),
    "pocus": Hosted(
        "each file's is in dataset_metadata.csv, many of them non-commercial; cite doi:10.3390/app11020672",
        (
            Repository(
                url="https://github.com/jannisborn/covid19_ultrasound",
                commit="9e254a140b4faa2c200b8bb5cee2347b7198fbef",
                take=r"data/(dataset_metadata\.csv|pocus_(videos|images)/(convex|linear)/[^./][^/]*)",
                save_as=r"\1",
                skip=r"/linear/|/Vir",
            ),
        ),
    ),
}
