import pytest

from pipeline.errors import InputError
from pipeline.sources.request_files import read_requests
from tests.projects import COLUMNS, make_project

pytestmark = pytest.mark.slow


def test_ids_are_normalised_as_in_every_source_of_events(tmp_path):
    steps = {"orders": ["decimals", "lower"], "clicks": ["decimals"]}
    events = [
        {"name": name, "path": name, "columns": COLUMNS, "normalise": {"user": each, "item": each}}
        for name, each in steps.items()
    ]
    text = "request_id,user_id,items,basket\n1.0,17850.0,22423.0|85123A,7.0\n2,,Tea,\n"
    project = make_project(tmp_path, {"requests.csv": text}, events=events)
    found = read_requests(project, str(tmp_path / "requests.csv"), tmp_path, 10)
    assert sorted(map(tuple, found.collect())) == [
        ("1.0", "17850", ["22423", "85123A"], ["7"]),
        ("2", "", ["Tea"], []),
    ]


def test_requests_may_be_saved_in_the_code_page_of_the_events(tmp_path):
    files = {"requests.csv": "request_id,items\n1,Şeker\n".encode("cp1254")}
    project = make_project(tmp_path, files, events={"encoding": "cp1254"})
    found = read_requests(project, str(tmp_path / "requests.csv"), tmp_path, 10)
    assert found.first()["items"] == ["Şeker"]


@pytest.mark.parametrize("content", [b"request_id,items\n1,\xdeeker\n", b"id,items\n1,a\n", None])
def test_a_refusal_advises_no_config_key(tmp_path, content):
    project = make_project(tmp_path, {"requests.csv": content} if content else {})
    with pytest.raises(InputError, match=r"requests\.csv") as refusal:
        read_requests(project, str(tmp_path / "requests.csv"), tmp_path, 10)
    assert "REQUESTS." not in str(refusal.value)
