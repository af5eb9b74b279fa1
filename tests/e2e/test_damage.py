"""A damaged file is named, never passed over, and rebuilt where that can be done."""

import os
from datetime import date

import pytest

from pipeline.runs.context import Night
from pipeline.steps.neighbours import Neighbours
from pipeline.steps.publish import Publish
from pipeline.tables.declarations import LIVE
from pipeline.tables.files import Copy
from tests.projects import LIST, NEXT_NIGHT, NIGHTS, lists_of, nightrec, record, rows, status

pytestmark = pytest.mark.slow


LAST = NIGHTS[-1]


def cut(project, pattern, share=0.5):
    path = max(project.config.home_path.glob(pattern))
    os.truncate(path, int(path.stat().st_size * share))
    return path


def weights_of(project, version):
    bundles = project.config.home_path.glob("mlflow/**/bundle/ssept")
    (found,) = (each for each in bundles if f'"date": "{version}"' in manifest_beside(each))
    return f"{found.relative_to(project.config.home_path)}/*/weights.safetensors"


def manifest_beside(folder):
    return (folder.parent / "version.json").read_text()


def test_a_deep_doctor_names_each_damaged_file_and_what_to_do(shop_with, capsys):
    project = shop_with()
    damaged = [
        cut(project, f"tables/live/date={LAST}/*/*.parquet"),
        cut(project, "tables/sequences/_delta_log/*.json", share=0),
        cut(project, weights_of(project, NIGHTS[0])),
    ]
    scrambled = max(project.config.home_path.glob("tables/events/*/*.parquet"))
    scrambled.write_bytes(scrambled.read_bytes()[::-1])
    assert nightrec(project, "doctor", "--deep") == 2
    said = capsys.readouterr().err
    assert [f"{path} is damaged" in said for path in (*damaged, scrambled)] == [True] * 4
    assert f"nightrec run --date {NIGHTS[0]} --force" in said
    assert "nightrec ingest --force" in said
    assert str(damaged[0]) in status(project, capsys)["damage"][0]


@pytest.mark.parametrize("pattern", [f"date={LAST}/*/*.parquet", "_delta_log/*.json"])
def test_a_damaged_live_is_named_and_then_rebuilt(shop_with, capsys, pattern):
    project = shop_with()
    before, path = rows(project, "live", *LIST), cut(project, f"tables/live/{pattern}")
    assert nightrec(project, "show", "u0001") == 1
    assert capsys.readouterr().err.startswith(f"{path} is damaged")
    assert nightrec(project, "prune") == 0
    assert rows(project, "live", *LIST) == before


def test_a_damaged_ledger_stops_every_change_to_production(shop_with, capsys):
    project = shop_with()
    path = cut(project, "tables/releases/*.parquet")
    for command in ("status", "rollback", "prune", "run"):
        assert nightrec(project, command) == 1
        assert capsys.readouterr().err.startswith(f"{path} is damaged")


@pytest.mark.parametrize(
    ("step", "name"),
    [(Publish(), "default_list"), (Publish(), "similar_items"), (Neighbours(), "similar_users")],
)
def test_damage_to_any_table_of_a_step_outdates_it(shop_with, step, name):
    project = shop_with()
    night = Night(project, date.fromisoformat(LAST))
    assert step.is_intact(night, night.result(step.result))
    cut(project, f"tables/{name}/date={LAST}/*.parquet")
    assert not step.is_intact(night, night.result(step.result))


def test_lists_that_have_gone_from_served_never_empty_live(shop_with):
    project = shop_with()
    before = rows(project, "live", *LIST)
    with project.tables.staged(LIVE, [Copy(project.tables.files(LIVE))]) as staged:
        project.tables.commit(staged)  # `live` now counts as behind
    project.storage.delete("tables/served")
    assert nightrec(project, "prune") == 0
    assert rows(project, "live", *LIST) == before


@pytest.mark.long
def test_a_run_skips_no_step_over_damaged_output(shop_with):
    project = shop_with()
    before = lists_of(project), rows(project, "live", *LIST)
    cut(project, f"nights/{LAST}/clicks.json", share=0)
    cut(project, weights_of(project, LAST))
    for name in ("sequences", "recommendations", "live"):
        cut(project, f"tables/{name}/date={LAST}/**/*.parquet")
    project.config.resolve(f"data/events/{NEXT_NIGHT}.csv").unlink()
    assert nightrec(project, "run") == 0
    assert (lists_of(project), rows(project, "live", *LIST)) == before
    assert nightrec(project, "doctor", "--deep") == 0


@pytest.mark.long
def test_a_champion_with_damaged_weights_is_replaced_by_a_cold_night(shop_with):
    project = shop_with()
    cut(project, weights_of(project, LAST), share=0)
    assert nightrec(project, "run") == 0
    assert record(project, NEXT_NIGHT, "train-ssept")["lineage"]["start"] == "cold"
    assert record(project, NEXT_NIGHT, "promote")["reason"] == "The champion's weights are damaged."
