"""kagglehub's client against a stand-in for Kaggle's API, which redirects to a zip file as Kaggle does."""

import io
import json
import logging
import traceback
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from werkzeug.utils import redirect
from werkzeug.wrappers import Request, Response

import cxrprep
from cxrprep.pipeline.download.catalogue import HOSTED
from cxrprep.pipeline.download.web import WebFile
from cxrprep.pipeline.readers.dicom_writer import dicom_bytes
from tests.pipeline.download.servers import Server, build, visible
from tests.pipeline.sources.trees import film

TOKEN, SIGNATURE = "made-up-token", "made-up-signature"
LABELS = ["normal", "pneumonia", "COVID-19"] * 2
IMAGES = {f"{'train' if number else 'test'}/{number}.png": film(number) for number in range(len(LABELS))}


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


@pytest.fixture
def kaggle(monkeypatch):
    """The client's only other endpoints have fixed ports, so the server is given to it as a proxy."""

    @Request.application
    def application(request):
        if request.path.endswith("/archive.zip"):
            answer = Response(server.archive, content_type="application/zip")
            answer.accept_ranges = "bytes"
            return answer.make_conditional(request, accept_ranges=True, complete_length=len(server.archive))
        if request.path.endswith(".json"):
            return Response(
                json.dumps([{"subset_img_id": exam, "img_id": "00000013_008.png"} for exam in "ab"])
            )
        server.asked.append((request.path.rpartition("/")[2], request.json))
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return Response(status=401)
        return redirect(f"{server.url}/archive.zip?signature={SIGNATURE}")

    with Server(application) as server:
        server.asked = []
        monkeypatch.setenv("KAGGLE_API_ENVIRONMENT", "LOCALHOST")
        monkeypatch.setenv("KAGGLE_API_TOKEN", TOKEN)
        monkeypatch.setenv("http_proxy", server.url)
        images, mapping = HOSTED["rsna"].hosts
        mapping = WebFile(f"{server.url}/{mapping.origin.rpartition('/')[2]}")
        monkeypatch.setitem(HOSTED, "rsna", replace(HOSTED["rsna"], hosts=(images, mapping)))
        yield server


@pytest.fixture
def covidx(kaggle, repository):
    lines = [f"{number} {number}.png {label} cohen\n" for number, label in enumerate(LABELS)]
    lists = {"labels/train_COVIDx_CXR-3A.txt": "".join(lines[1:]), "labels/test_COVIDx8A.txt": lines[0]}
    repository("covidx", lists | {"labels/train_COVIDx8A.txt": lines[1]})
    two_classes = "".join(lines).replace("normal", "negative").replace("pneumonia", "negative")
    unused = {"competition_test/1.png": np.random.default_rng(0).bytes(3_000_000)}
    kaggle.archive = zipped({"train.txt": two_classes} | unused | IMAGES)
    return kaggle


def test_covidx_comes_with_three_classes_through_cut_connections(covidx, tmp_path):
    root = tmp_path / "covidx"
    covidx.faults["archive.zip"] = "cut"

    cxrprep.download("covidx", root, limit=2)
    trial = build("covidx", root)
    done = cxrprep.download("covidx", root)

    assert (trial.cached, trial.failed, trial.left_out) == (2, [], {"not in the trial download": 4})
    assert (done.present, {path: (root / path).read_bytes() for path in IMAGES}) == (5, IMAGES)
    assert build("covidx", root).labels == {"covid19": 2, "normal": 2, "pneumonia": 2}
    assert not (root / "competition_test").exists()
    assert covidx.asked[0] == (
        "DownloadDataset",
        {"ownerSlug": "andyczhao", "datasetSlug": "covidx-cxr2", "datasetVersionNumber": 7},
    )


def test_rsna_comes_with_its_patients(kaggle, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 32, 32), dtype=np.uint8)
    names = ["stage_2_train_images/a.dcm", "stage_2_train_images/b.dcm", "stage_2_test_images/c.dcm"]
    tables = {
        "stage_2_train_labels.csv": "patientId,Target\na,0\nb,1\n",
        "stage_2_detailed_class_info.csv": "patientId,class\na,Normal\nb,Lung Opacity\n",
    }
    kaggle.archive = zipped(dict(zip(names, map(dicom_bytes, pixels), strict=True)) | tables)

    done = cxrprep.download("rsna", tmp_path / "rsna")

    assert names[2] not in done.files
    assert build("rsna", done.root).labels == {"normal": 1, "pneumonia": 1}
    assert cxrprep.scan("rsna", done.root).manifest["patient_id"].tolist() == ["00000013"] * 2


def test_kermany_comes_once_and_its_trial_has_both_classes(kaggle, tmp_path):
    names = [f"train/PNEUMONIA/person{number}_virus_1.jpeg" for number in range(9)]
    images = {name: film(number) for number, name in enumerate([*names, "train/NORMAL/IM-0115-0001.jpeg"])}
    copies = ("chest_xray", "chest_xray/chest_xray", "chest_xray/__MACOSX/chest_xray")
    files = {f"{copy}/{name}": content for copy in copies for name, content in images.items()}
    kaggle.archive = zipped(files | {"chest_xray/.DS_Store": "x"})

    cxrprep.download("kermany", tmp_path / "kermany", limit=2)
    assert build("kermany", tmp_path / "kermany").labels == {"normal": 1, "pneumonia": 1}

    cxrprep.download("kermany", tmp_path / "kermany")
    assert visible(tmp_path / "kermany") == sorted(f"chest_xray/{name}" for name in images)


def test_a_damaged_member_is_named_and_the_others_arrive(covidx, tmp_path):
    archive = bytearray(covidx.archive)
    archive[archive.index(b"train/2.png") + 200] ^= 1
    covidx.archive = bytes(archive)

    with pytest.raises(
        cxrprep.DownloadError, match=r"1 of 9 files failed:\n  train/2.png: it fails its checksum"
    ):
        cxrprep.download("covidx", tmp_path / "covidx")

    assert set(IMAGES) - set(visible(tmp_path / "covidx")) == {"train/2.png"}


def test_a_short_archive_is_refused(kaggle, tmp_path):
    kaggle.archive = zipped(IMAGES)[:-100]

    with pytest.raises(cxrprep.DownloadError, match=r"Could not list .*chest-xray-pneumonia.*not a zip file"):
        cxrprep.download("kermany", tmp_path / "kermany")


@pytest.mark.parametrize(
    "name", ["../outside.png", "a/../../outside.png", "{root}/../outside.png", "a\nb.png"]
)
def test_a_name_that_is_no_plain_path_stops_everything(kaggle, tmp_path, name):
    kaggle.archive = zipped(IMAGES | {name.format(root=tmp_path / "rsna"): b"x"})

    with pytest.raises(cxrprep.DownloadError, match="not a plain path inside the root"):
        cxrprep.download("rsna", tmp_path / "rsna")

    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("token", ["", "an-old-secret", "an-old-secret\n"])
def test_a_missing_or_wrong_key_is_explained_and_not_repeated(kaggle, tmp_path, monkeypatch, token):
    monkeypatch.setenv("KAGGLE_API_TOKEN", token)

    with pytest.raises(cxrprep.DownloadError, match=r"(?s)KAGGLE_API_TOKEN.*challenge/rules") as error:
        cxrprep.download("rsna", tmp_path / "rsna")

    assert "secret" not in "".join(traceback.format_exception(error.value))


def test_the_signed_address_is_in_no_message_or_log(kaggle, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    kaggle.archive, kaggle.faults["archive.zip"] = zipped(IMAGES), "missing"

    with pytest.raises(cxrprep.DownloadError, match="HTTP 404") as error:
        cxrprep.download("rsna", tmp_path / "rsna")

    assert kaggle.asked == [("DownloadDataFiles", {"competitionName": "rsna-pneumonia-detection-challenge"})]
    assert SIGNATURE not in "".join(traceback.format_exception(error.value)) + caplog.text
