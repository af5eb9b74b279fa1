import pytest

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
