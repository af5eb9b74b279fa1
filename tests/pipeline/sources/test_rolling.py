"""A changed file replaces only the times that it still covers."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from pipeline.tables.declarations import COPIES, EVENTS, ROW_STATUSES, SOURCE_FILES
from pipeline.tables.delta import Tables
from tests.projects import make_project, nightrec, rows, table

pytestmark = pytest.mark.long
COLUMNS = {"user": "user", "item": "item", "time": "time"}
START = datetime(2024, 3, 1, 1, tzinfo=UTC)
FILE, EARLIER = "events/orders.csv", "events/orders.csv (earlier exports)"


class Shop:
    """Its order number n is of the item n. There are eight a day."""

    def __init__(self, folder):
        self.folder, self.spelled, self.columns = folder, "%Y-%m-%d %H:%M", COLUMNS

    def export(self, numbers, *flags, cancelled=(), **config):
        lines = (
            f"u{n % 5},{n},{START + timedelta(hours=3 * n):{self.spelled}},{n in cancelled}\n"
            for n in numbers
        )
        files = {FILE: "user,item,time,cancelled\n" + "".join(lines)}
        events = {"columns": self.columns, "where": "cancelled = 'False'"}
        self.project = make_project(self.folder, files, events=events, **config)
        return nightrec(self.project, "ingest", *flags)

    @property
    def stored(self):
        return sorted(int(item) for (item,) in rows(self.project, "events", "item_id"))


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def without(numbers, *left_out):
    return [n for n in numbers if n not in left_out]


@pytest.mark.parametrize("spelled", ["%Y-%m-%d %H:%M", "%Y-%m-%d"])
def test_a_rolling_export_loses_nothing_and_takes_corrections(shop, spelled):
    shop.spelled = spelled
    assert shop.export(range(44)) == 0
    # It starts in the middle of a day, with a cancelled order, and one has been deleted.
    assert shop.export(without(range(12, 52), 30), cancelled=[12]) == 0
    assert shop.stored == without(range(52), 12, 30)
    # A quiet day adds nothing, and an old order comes again.
    assert shop.export([3, *without(range(20, 52), 30)]) == 0
    assert shop.stored == without(range(52), 12, 30)
    assert rows(shop.project, "source_files", "source_file", "read", *ROW_STATUSES) == [
        (FILE, 32, 0, 0, 0, 0, 32),
        (EARLIER, 18, 0, 0, 0, 0, 18),
    ]


def test_earlier_rows_outlast_new_settings_force_and_damage_but_not_forget(shop):
    assert (shop.export(range(40)), shop.export(range(8, 48))) == (0, 0)
    assert shop.export(range(8, 48), timezone="America/New_York") == 0
    shutil.rmtree(shop.project.tables.path(SOURCE_FILES))
    assert shop.export(range(16, 56), "--force", timezone="America/New_York") == 0
    assert shop.stored == list(range(56))
    assert nightrec(shop.project, "forget", FILE) == 0
    assert table(shop.project, "events").empty


def test_a_rolling_export_that_is_empty_or_cut_loses_nothing_and_a_full_one_corrects_all(shop):
    for numbers in (range(40), range(8, 48), [], range(16, 20)):
        assert shop.export(numbers) == 0
    assert shop.stored == list(range(48))
    assert shop.export(without(range(56), 4)) == 0
    assert shop.stored == without(range(56), 4)
    assert rows(shop.project, "source_files", "source_file") == [(FILE,)]


def test_a_file_that_is_cut_short_keeps_its_end_unless_the_loss_is_meant(shop):
    assert (shop.export(range(80)), shop.export(range(40))) == (0, 3)
    assert shop.export(range(72), "--allow-shrink") == 0
    assert shop.stored == list(range(72))
    assert shop.export(range(62)) == 0
    assert shop.stored == list(range(72))


def test_a_growing_export_in_a_new_time_zone_is_not_taken_for_a_rolling_one(shop):
    assert (shop.export(range(16)), shop.export(range(24), timezone="America/New_York")) == (0, 0)
    assert shop.stored == list(range(24))


def test_a_repeat_on_the_day_that_an_export_starts_in_is_kept(tmp_path):
    for days in ((1, 2, 2, 3), (2, 3, 4)):
        text = "user,item,time\n" + "".join(f"ann,a,2024-03-0{day}\n" for day in days)
        project = make_project(tmp_path, {FILE: text}, events={"columns": COLUMNS})
        assert nightrec(project, "ingest") == 0
    assert [time.day for (time,) in rows(project, "events", "event_time")] == [1, 2, 2, 3, 4]


def test_an_event_id_whose_time_moves_into_the_window_is_stored_once(shop):
    shop.columns = COLUMNS | {"id": "item"}
    assert shop.export(range(16)) == 0
    (shop.folder / FILE).write_text(
        "user,item,time,cancelled\nu0,0,2024-03-04,False\nu0,15,2024-03-02 22:00,False\n"
    )
    assert nightrec(shop.project, "ingest") == 0
    assert shop.stored == list(range(16))
    assert rows(shop.project, "events", "item_id", "source_file")[0] == ("0", FILE)


@pytest.mark.parametrize("last", [COPIES, EVENTS])
def test_a_load_that_dies_is_done_again_with_no_loss(shop, monkeypatch, last):
    commit = Tables.commit

    def dying(self, staged, *arguments):
        if staged.table is EVENTS and last is COPIES:
            raise KeyboardInterrupt
        commit(self, staged, *arguments)
        if staged.table is EVENTS:
            raise KeyboardInterrupt

    assert shop.export(range(40)) == 0
    with monkeypatch.context() as patch:
        patch.setattr(Tables, "commit", dying)
        assert shop.export(range(8, 48)) != 0
    assert shop.export(range(8, 48)) == 0
    assert shop.stored == list(range(48))
    assert rows(shop.project, "source_files", "kept") == [(8,), (40,)]
