"""Archives and compressed files, and their limits. None of this needs Spark."""

import bz2
import gzip
import io
import lzma
import zipfile

import pyarrow as pa
import pytest

from pipeline.config.sources import Events
from pipeline.errors import InputError
from pipeline.sources.formats import limits
from pipeline.sources.formats.sniffing import group_by_schema
from pipeline.sources.source_file import SourceFile

TEXT = b"user,item,time\n" + b"".join(b"ann,%d,2024-03-09\n" % n for n in range(200))
BOMB = TEXT + b"\n" * 20 * limits.MIB


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


PACKINGS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "zstd": zstd,
    "zip": lambda content: zipped({"a.csv": content}),
}


def found(folder, content, **settings):
    (folder / "a").write_bytes(content)
    source = Events(path="a", columns={"user": "user", "item": "item", "time": "time"}, **settings)
    groups = group_by_schema(None, [SourceFile(folder / "a", "a")], source, "events", folder)
    return [file.path.read_bytes() for files in groups.values() for file in files]


@pytest.mark.parametrize("kind", PACKINGS)
def test_a_packed_file_is_read_whole_or_refused(tmp_path, monkeypatch, kind):
    pack = PACKINGS[kind]
    assert found(tmp_path, pack(TEXT)) == [TEXT]
    if kind != "zip":
        assert found(tmp_path, pack(TEXT[:100]) + pack(TEXT[100:])) == [TEXT]
    with pytest.raises(InputError, match=f"a: not a whole {kind}"):
        found(tmp_path, pack(TEXT)[:-30])
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.MIB)
    with pytest.raises(InputError, match="unpacks to more than 200 times"):
        found(tmp_path, pack(BOMB))
    assert max(path.stat().st_size for path in tmp_path.iterdir()) < len(BOMB) / 2


def test_an_archives_files_are_read_like_a_folders(tmp_path):
    members = {"x/": b"", "x/1.csv": TEXT, "x/2.csv.gz": gzip.compress(TEXT), "README": b"Hello"}
    members["__MACOSX/x/._1.csv"] = b"\0\5"
    assert found(tmp_path, zipped(members)) == [TEXT, TEXT]
    mixed = zipped(members | {"x/products.csv": b"sku,title\n1,a\n"})
    with pytest.raises(InputError, match=r"That is x/products\.csv; events\.members"):
        found(tmp_path, mixed)
    assert found(tmp_path, mixed, members="1.*") == [TEXT]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lzma.compress(TEXT), "packed as xz"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(TEXT)))), "packed as gzip"),
        (zipped({"README": b"Hello"}), "it holds 0 files to read"),
        (zipped({f"{n}.csv": b"" for n in range(10_001)}), "it holds 10,001 files"),
        (zipped({"a.zip": zipped({"1.csv": TEXT, "2.csv": TEXT})}), "1 inside another archive"),
        (zipped({"t/_delta_log/0.json": b"", "t/a": TEXT}), "it holds a Delta table"),
    ],
    ids=range(6),
)
def test_what_is_not_unpacked_is_refused_by_name(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        found(tmp_path, content)
