import pytest

from pipeline.errors import InputError
from pipeline.scoring.policy import listed_ids
from tests.projects import make_project


def blocked(folder, content, encoding):
    settings = {"events": {"encoding": encoding}, "publish": {"blocklist": "blocked.txt"}}
    return listed_ids(
        make_project(folder, {"blocked.txt": content}, **settings).config, "blocklist"
    )


@pytest.mark.parametrize("saved", ["cp932", "utf-8", "utf-8-sig", "utf-16"])
def test_a_blocklist_is_unicode_or_in_the_code_page_of_the_events(tmp_path, saved):
    assert blocked(tmp_path, "湯のみ\r\n茶筒\r\n".encode(saved), "cp932") == {"湯のみ", "茶筒"}


def test_a_blocklist_in_a_code_page_that_no_source_names_is_refused(tmp_path):
    assert blocked(tmp_path, b"", "auto") == set()
    with pytest.raises(InputError, match=r"blocked\.txt: it is not utf-8 text"):
        blocked(tmp_path, "Чай\n".encode("cp1251"), "auto")


def test_a_blocklist_in_two_encodings_is_refused(tmp_path):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        blocked(tmp_path, "Müller\n".encode() * 3 + "café\n".encode("cp1252"), "cp1252")


@pytest.mark.parametrize("saved", ["utf-16-le", "utf-32"])
def test_a_blocklist_that_would_be_read_with_nuls_is_refused(tmp_path, saved):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        blocked(tmp_path, "mug\n".encode(saved), "auto")
