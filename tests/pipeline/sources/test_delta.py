"""A Delta table as the source: ingest follows its log, and reads only its new files."""

import base64
import json
import struct

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.projects import make_project, nightrec, rows

pytestmark = pytest.mark.slow

COLUMNS = {"user": "user id", "item": "item", "time": "day"}
Z85 = bytes.maketrans(
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~",
    b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#",
)


def add(path, day, users, **options):
    columns = {"user id": list(users), "item": ["a"] * len(users), "day": [day] * len(users)}
    write_deltalake(path, pa.table(columns), mode="append", partition_by=["day"], **options)


def stored(project):
    assert nightrec(project, "ingest") == 0
    found = rows(project, "events", "event_time", "user_id")
    return " ".join(f"{time.day}{user}" for time, user in found)


@pytest.mark.parametrize("configuration", [{}, {"delta.columnMapping.mode": "name"}])
def test_appends_deletes_and_compactions(tmp_path, capsys, configuration):
    path, project = tmp_path / "events", make_project(tmp_path, events={"columns": COLUMNS})
    add(path, "2024-03-01 10:00", "ab", configuration=configuration)
    assert stored(project) == "1a 1b"
    add(path, "2024-03-01 10:00", "c")
    add(path, "2024-03-02 10:00", "a")
    assert stored(project) == "1a 1b 1c 2a"
    assert "reading 2 of 3 event files" in capsys.readouterr().err
    DeltaTable(path).delete("\"user id\" = 'a'")
    if not configuration:
        DeltaTable(path).optimize.compact()
    assert stored(project) == stored(project) == "1b 1c"
    assert "no new or changed event file" in capsys.readouterr().err
    DeltaTable(path).delete()
    assert stored(project) == ""


def test_rows_under_a_deletion_vector_are_gone(tmp_path):
    path, project = tmp_path / "events", make_project(tmp_path, events={"columns": COLUMNS})
    add(path, "2024-03-01", "abcde", configuration={"delta.enableDeletionVectors": "true"})
    assert stored(project) == "1a 1b 1c 1d 1e"
    actions = map(json.loads, (path / f"_delta_log/{0:020}.json").read_text().splitlines())
    (file,) = (each["add"] for each in actions if "add" in each)
    # One roaring bitmap with one container, of the rows 1 and 3.
    bitmap = struct.pack("<IQIIIHHIHH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 1, 3)
    vector = {"storageType": "i", "sizeInBytes": len(bitmap), "cardinality": 2}
    vector["pathOrInlineDv"] = base64.b85encode(bitmap).translate(Z85).decode()
    commit = (
        {"remove": {"path": file["path"], "dataChange": True}},
        {"add": file | {"deletionVector": vector}},
    )
    (path / f"_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, commit)))
    assert stored(project) == "1a 1c 1e"


def test_a_table_that_lacks_a_file_is_refused(tmp_path, capsys):
    add(tmp_path / "events", "2024-03-01", "a")
    add(tmp_path / "events", "2024-03-02", "a")
    next((tmp_path / "events").rglob("*.parquet")).unlink()
    assert nightrec(make_project(tmp_path, events={"columns": COLUMNS}), "ingest") == 2
    assert "events: this Delta table lacks its file day=" in capsys.readouterr().err
