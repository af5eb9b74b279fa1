"""Bytes become the text that was saved, or the file is refused. `init` guesses a code page."""

import pytest

from pipeline.errors import InputError
from pipeline.onboarding.init.dialect import with_encodings
from pipeline.onboarding.init.draft import Draft
from pipeline.sources.formats import limits, text
from pipeline.sources.source_file import SourceFile

HEADER, PLAIN = "user,item,time\n", "1,Mug,2024-03-09 10:00:00\n"


def read(folder, content, configured):
    (path := folder / "a.csv").write_bytes(content)
    plain = text.as_utf8(SourceFile(path, "a.csv"), configured, "events", folder)
    return plain.path.read_bytes().decode()


def drafted(folder, content, **given):
    draft = Draft({f"events.{key}": value for key, value in given.items()})
    with_encodings(draft, lambda: read(folder, content, draft.get("events.encoding", "auto")))
    return draft


@pytest.mark.parametrize("saved", ["cp1254", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("item", ["Şeker", "£2.55", "Mug", '"<meta charset=""utf-8"">Çay"'])
def test_text_is_read_in_the_named_code_page_unless_it_is_unicode(tmp_path, saved, item):
    content = f"{HEADER}1,{item},2\n"
    assert read(tmp_path, content.encode(saved), "cp1254") == content


@pytest.mark.parametrize("saved", ["cp1252", "utf-8", "utf-16"])
def test_an_accent_may_come_after_many_chunks(tmp_path, monkeypatch, saved):
    monkeypatch.setattr(text, "CHUNK_BYTES", 100)
    content = f"{HEADER}{PLAIN * 50}1,zoë,2\n"
    assert read(tmp_path, content.encode(saved), "cp1252") == content


def test_a_chunk_may_end_within_a_character(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 100)
    monkeypatch.setattr(limits, "LINE_BYTES", 100)
    content = "1,湯のみ,2\r" * 100
    assert read(tmp_path, content.encode(), "auto") == content


@pytest.mark.parametrize("saved", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("item", ["Mug", "zoë", "湯のみ"])
def test_unmarked_utf16_is_read_only_if_it_is_named(tmp_path, saved, item):
    content = f"{HEADER}1,{item},2\n"
    assert read(tmp_path, content.encode(saved), saved) == content
    with pytest.raises(InputError, match=r"Set events\.encoding"):
        drafted(tmp_path, content.encode(saved))


@pytest.mark.parametrize("content", [HEADER.encode() + b"\0" * 300, HEADER.encode("utf-32")])
def test_text_with_nuls_is_refused(tmp_path, content):
    with pytest.raises(InputError, match="NUL bytes"):
        read(tmp_path, content, "auto")


@pytest.mark.parametrize(
    ("saved", "items"),
    [
        ("cp1252", ["£2.55", "Città", "1\xa0200", "Müller", "Größe M", "men\u2019s"]),
        ("cp1251", ["Чайник заварочный стеклянный"]),
        ("cp1253", ["Ελληνικός καφές"]),
        ("cp932", ["湯のみ", "急須①と緑茶ティーバッグ"]),
        ("cp949", ["녹차 티백 선물세트"]),
        ("gb18030", ["绿茶礼盒装"]),
    ],
)
def test_only_init_guesses_a_code_page(tmp_path, saved, items):
    for item in items:
        content = f"{HEADER}{PLAIN * 1000}1,{item},2\n".encode(saved)
        with pytest.raises(InputError, match=r"Set events\.encoding"):
            read(tmp_path, content, "auto")
        draft = drafted(tmp_path, content)
        assert draft.get("events.encoding") == saved
        assert f'gives "{item}" in a.csv' in draft.warnings[0]


def test_a_wrong_guess_shows_in_its_doubt_and_a_flag_replaces_it(tmp_path):
    content = f"{HEADER}1,Şeker,2\n".encode("cp1254")
    (doubt,) = drafted(tmp_path, content).warnings
    assert doubt.endswith('"Þeker" in a.csv. If that is garbled: --encoding.')
    assert not drafted(tmp_path, content, encoding="cp1254").warnings
    with pytest.raises(InputError, match="not all of it is utf-8"):
        drafted(tmp_path, content, encoding="utf-8")


def test_init_refuses_a_file_in_two_encodings(tmp_path):
    with pytest.raises(InputError, match="mostly UTF-8"):
        drafted(tmp_path, "1,Müller,2\n".encode() * 3 + "1,café,2\n".encode("cp1252"))
