import hashlib
import zipfile
from dataclasses import replace

import pytest

from pipeline.errors import InputError
from pipeline.onboarding.demo.movielens import MOVIELENS
from pipeline.onboarding.demo.walkthrough import set_up_demo


def test_a_download_is_unpacked_only_if_its_checksum_is_right(tmp_path):
    archive = tmp_path / "archive.zip"
    with zipfile.ZipFile(archive, "w") as file:
        for name in MOVIELENS["ml-100k"].files:
            file.writestr(f"ml-100k/{name}", "1")
    local = replace(MOVIELENS["ml-100k"], url=archive.as_uri())
    with pytest.raises(InputError, match="SHA-256"):
        local.download(tmp_path / "out")
    assert not (tmp_path / "out").exists()
    local = replace(local, sha256=hashlib.sha256(archive.read_bytes()).hexdigest())
    assert local.download(tmp_path / "out") == local.find_in(tmp_path / "out")


def test_the_demo_overwrites_no_project_and_names_a_wrong_folder(tmp_path):
    (tmp_path / "nightrec.yaml").write_text("mine")
    with pytest.raises(InputError, match="another project"):
        set_up_demo("shop", None, tmp_path, None)
    assert (tmp_path / "nightrec.yaml").read_text() == "mine"
    with pytest.raises(InputError, match=r"u\.data"):
        set_up_demo(str(tmp_path), None, tmp_path, None)
