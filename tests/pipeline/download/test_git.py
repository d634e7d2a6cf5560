"""The repositories, as git repositories on disk."""

import pytest

import cxrprep
from tests.pipeline.download.servers import build, visible
from tests.pipeline.sources.trees import film, put

IR = {f"png/{number:08}.png": film(number) for number in range(20)} | {
    "data.csv": "image_id,patient_id\n" + "".join(f"{number:08},p{number // 2}\n" for number in range(20))
}


def test_the_pinned_commit_is_fetched_whatever_came_later(repository, tmp_path):
    root = put(tmp_path / "ir", {"overrides.csv": "path,invert\n"})
    (put(tmp_path / "repository", IR) / "png/link.png").symlink_to("../data.csv")
    git = repository("ir", IR | {"utils/nii2png.py": "code"})
    put(tmp_path / "repository", {"png/00000000.png": film(99)})
    git("commit", "-am", "Change an image")

    cxrprep.download("ir", root, limit=3)
    trial = build("ir", root)
    cxrprep.download("ir", root)

    assert (trial.cached, trial.failed, build("ir", root).cached) == (3, [], 20)
    assert visible(root) == sorted([*IR, "overrides.csv"])
    assert (root / "png/00000000.png").read_bytes() == film(0)
    (root / "png/00000001.png").write_bytes(film(2))
    with pytest.raises(cxrprep.DownloadError, match=r"png/00000001\.png: it fails its checksum"):
        cxrprep.download("ir", root)


def test_a_file_or_commit_that_the_host_lacks_is_named(repository, tmp_path):
    git = repository("ir", IR)
    blob, commit = git("rev-parse", "HEAD:png/00000007.png", "HEAD").split()

    (tmp_path / "repository/.git/objects" / blob[:2] / blob[2:]).unlink()
    with pytest.raises(cxrprep.DownloadError, match=r"1 of 21 files failed:\n  png/00000007\.png: git said"):
        cxrprep.download("ir", tmp_path / "ir")

    (tmp_path / "repository/.git/objects" / commit[:2] / commit[2:]).unlink()
    with pytest.raises(cxrprep.DownloadError, match=f"Could not list .* at {commit[:7]}"):
        cxrprep.download("ir", tmp_path / "ir")


def test_of_pocus_exactly_what_the_adapter_keeps_is_fetched(repository, shared, tmp_path):
    names = (shared / "data/pocus/upstream_files.txt").read_text().splitlines()
    table = (shared / "data/pocus/dataset_metadata.csv").read_bytes()
    repository("pocus", {f"data/{name}": "x" for name in names} | {"data/dataset_metadata.csv": table})

    done = cxrprep.download("pocus", tmp_path / "pocus")

    kept = cxrprep.scan("pocus", tmp_path / "repository").manifest["path"]
    assert {f"data/{path}" for path in done.files} == {*kept, "data/dataset_metadata.csv"}
    assert len(done.files) == 122 + 29 + 1


def test_pocus_builds(repository, tmp_path):
    stills = {f"pocus_images/{name}.png": film(len(name)) for name in ("convex/Cov+(1)", "linear/Reg_1")}
    files = stills | {"dataset_metadata.csv": "Filename,Patient ID / Name\nCov+(1),7\n"}
    repository("pocus", {f"data/{path}": content for path, content in files.items()})

    assert len(cxrprep.download("pocus", tmp_path / "pocus").files) == 2
    assert build("pocus", tmp_path / "pocus").labels == {"covid19": 1}
    assert cxrprep.download("pocus", tmp_path / "pocus", all_images=True).files.keys() == files.keys()
