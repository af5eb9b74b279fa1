import re
from datetime import UTC, date, datetime

import pytest

from pipeline.gates.last_night import LastNight
from pipeline.gates.list_facts import Expected
from pipeline.gates.lists import check_lists
from pipeline.scheduling.arrival import awaited_sources
from pipeline.tables.declarations import LIVE
from tests.projects import HEADER, NO_NETWORK, make_project, nightrec, record

pytestmark = pytest.mark.slow


GOOD = "".join(f"u{n},a,2024-03-08,5\n" for n in range(200))

ITEMS = (
    "item_id string, siblings array<string>, listable_in array<string>, pinned_in array<string>, "
    "categories array<string>, always_known boolean, unsold_in array<string>"
)
USERS = "user_id string, item_ids array<string>, market string, lists array<string>"


def test_one_bad_day_among_good_ones_blocks_that_night_only(tmp_path, capsys):
    files = {"events/8": HEADER + GOOD, "events/9": HEADER + "ann,a,2024-03-09,5\nann,a,?,5\n"}
    project = make_project(tmp_path, files)
    assert nightrec(project, "run") == 3
    message = capsys.readouterr().err
    assert (
        "reject share, files of the day: saw 0.5, wanted at most 0.05. Most are in events/9"
        in message
    )
    assert not (project.config.home_path / "tables/recommendations").exists()
    assert nightrec(project, "clicks") == 2
    assert "validate has not finished" in capsys.readouterr().err

    assert nightrec(project, "validate", "--date", "2024-03-08") == 0
    assert nightrec(project, "validate", "--date", "2024-03-07") == 3
    assert "events: saw 0, wanted at least 1" in capsys.readouterr().err
    assert (
        nightrec(
            make_project(tmp_path, clicks={"threshold": 7}), "validate", "--date", "2024-03-08"
        )
        == 3
    )
    assert "clicks: saw 0" in capsys.readouterr().err


def test_the_list_gate_counts_each_kind_of_fault(tmp_path):
    project = make_project(tmp_path, models={"popular": {}}, publish={"k": 2})
    lists = {
        "good": [(1, "b", 1.0), (2, "c", 0.5)],
        "short": [(1, "b", 1.0)],
        "missing": [],
        "long": [(1, "b", 1.0), (2, "c", 0.5), (3, "d", 0.1)],
        "repeat": [(1, "b", 1.0), (2, "b", 0.5)],
        "gap": [(1, "b", 1.0), (3, "c", 0.5)],
        "seen": [(1, "a", 1.0), (2, "c", 0.5)],
        "pulled": [(1, "z", 1.0), (2, "c", 0.5)],
        "nan": [(1, "b", float("nan")), (2, "c", 0.5)],
    }
    histories = [(user, ["a"]) for user in lists] + [("saw everything", list("abcdz"))]
    lists["stranger"] = lists["good"]
    lists["crowded"] = [(1, "c", 1.0), (2, "d", 0.5)]
    histories.insert(0, ("crowded", ["a"]))
    frame = project.spark.createDataFrame
    items = [
        (item, [item], ["live"] * (item != "z"), [], ["tea"] * (item in "cd"), True, [])
        for item in "abcdz"
    ]
    expected = Expected(
        ["popular", "blend"],
        frame([(*each, None, ["live"]) for each in histories], USERS),
        frame(
            items,
            ITEMS,
        ),
        LastNight(
            frame(
                [("good", item, "model") for item in "bd"],
                "user_id string, item_id string, source string",
            ),
            datetime(2024, 3, 9, tzinfo=UTC),
        ),
        tasks=3,
    )
    staged = frame(
        [("popular", user, *row, "model") for user, ranked in lists.items() for row in ranked]
        + [("blend", user, *row, "model") for user, _ in histories[:-1] for row in lists["good"]],
        "model string, user_id string, rank int, item_id string, score double, source string",
    ).selectExpr("*", "string(null) category")

    def seen(config):
        results = check_lists(config, expected, staged)
        return {
            each.check.name: each.seen for each in results if each.status in ("failed", "warned")
        }

    assert seen(project.config) == {
        "lists too short": 2,
        "lists too long": 1,
        "lists with repeats": 1,
        "lists with broken ranks": 1,
        "lists with seen items": 1,
        "lists with unavailable items": 1,
        "lists with bad scores": 1,
        "lists for unknown users": 1,
    }
    catalogue = {"path": "items", "columns": {"item": 0, "category": 1}}
    publish, gates = {"k": 2, "max_per_category": 1}, {"max_churn": 0.4}
    capped = seen(make_project(tmp_path, items=catalogue, publish=publish, gates=gates).config)
    assert (capped["lists over the category cap"], capped["churn"]) == (2, 0.5)


def test_each_named_list_is_held_to_its_own_rules(tmp_path):
    lists = {
        "again": {"items": "seen", "k": 2},
        "any": {"items": "all", "k": 2, "pins": ["d"], "max_seen": 0},
    }
    items = {"path": "items.csv", "columns": {"item": "id", "category": "kind"}}
    project = make_project(
        tmp_path, lists=lists, items=items, publish={"k": 1, "max_per_category": 1}
    )
    frame, every = project.spark.createDataFrame, ["live", "again", "any"]
    shirt = [(size, ["shirt", "s", "m"], every, [], [], True, []) for size in "sm"]
    tea = [(id_, [id_], every, ["any"] * (id_ == "d"), ["tea"], True, []) for id_ in "cd"]
    items = frame([*shirt, *tea, ("e", ["e"], ["live"], [], [], True, ["de"])], ITEMS)
    expected = Expected(
        ["blend"],
        frame([("ann", ["s"], "de", every)], USERS),
        items,
        None,
        list(lists),
    )

    def faults(**listed):
        listed = {"live": "c", "again": "m", "any": "dc"} | listed
        rows = frame(
            [
                (name, None, "blend", "ann", rank, id_, 1.0, "model")
                for name in listed
                for rank, id_ in enumerate(listed[name], 1)
            ],
            "list string, category string, model string, user_id string, rank int, "
            "item_id string, score double, source string",
        )
        main, named = (
            rows.where("list = 'live'").drop("list"),
            rows.where("list != 'live'"),
        )
        found = check_lists(project.config, expected, main, named)
        return {each.check.name: each.seen for each in found if each.status == "failed"}

    assert faults(again="") == {}
    assert faults(live="m", again="c", any="sme") == {
        "lists with seen items": 1,
        "lists with unseen items": 1,
        "lists with repeats": 1,
        "lists with unavailable items": 1,
        "lists with items of other markets": 1,
        "lists with too many seen items": 1,
        "lists too long": 1,
    }


def day_file(day, count=60, rating=lambda n: 1 + n % 5):
    lines = (
        f"secret{n % 20},i{(n * 7 + day.day) % 90},{day} 10:{n % 60:02}:00,{rating(n)}\n"
        for n in range(count)
    )
    return {f"events/{day}.csv": HEADER + "".join(lines)}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Shut on Saturdays, and live up to Thursday the 28th of March."""
    days = (date(2024, 3, number) for number in range(1, 29))
    files = {
        name: text for day in days if day.weekday() != 5 for name, text in day_file(day).items()
    }
    project = make_project(tmp_path_factory.mktemp("gates"), files, models=NO_NETWORK)
    assert nightrec(project, "run") == 0
    return project


def judged(shop, capsys, day, files=None, *flags, **config):
    """The exit status, the message, and each check's status."""
    project = make_project(shop.config.file.parent, files, models=NO_NETWORK, **config)
    assert nightrec(project, "ingest") == 0
    capsys.readouterr()
    exit_status = nightrec(project, "validate", "--date", day, *flags)
    checks = record(project, day, "gate-events")["checks"]
    return exit_status, capsys.readouterr().err, {each["check"]: each["status"] for each in checks}


def test_no_file_a_header_and_a_tenth_of_a_day_are_told_apart(shop, capsys):
    friday, live = date(2024, 3, 29), shop.tables.version(LIVE)
    for files, message in (
        ({}, "No file for 2024-03-29 has arrived"),
        (day_file(friday, 0), "events/2024-03-29.csv has no rows, at most a header"),
        (day_file(friday, 6), "has 6 events (events/2024-03-29.csv), and a Friday usually has 60"),
    ):
        exit_status, said, _ = judged(shop, capsys, friday, files)
        assert (exit_status, message in said) == (3, True)
    assert nightrec(shop, "run") == 3
    assert shop.tables.version(LIVE) == live
    assert "failed in validate" in (shop.config.home_path / "reports/2024-03-29.html").read_text()

    for flag in ("--allow-quiet", "--force"):  # once given, it is remembered
        exit_status, _, checks = judged(shop, capsys, friday, {}, flag)
        assert (exit_status, checks["share of the usual volume"]) == (0, "waved through")


def test_a_day_that_is_usually_shut_passes_and_too_little_history_is_not_judged(shop, capsys):
    assert judged(shop, capsys, date(2024, 3, 23))[0] == 0
    assert not awaited_sources(shop, date(2024, 4, 6))
    assert awaited_sources(shop, date(2024, 4, 8))
    exit_status, _, checks = judged(shop, capsys, date(2024, 3, 2))
    assert exit_status == 0
    assert checks["days missed"] == checks["share of the usual volume"] == "not applicable"


def test_drift_stops_a_night_but_only_warns_before_any_is_live(shop, capsys):
    for day, expected in ((date(2024, 3, 27), (0, "warned")), (date(2024, 3, 31), (3, "failed"))):
        exit_status, _, checks = judged(shop, capsys, day, day_file(day, rating=lambda n: 5))
        assert (exit_status, checks["click rate drift"]) == expected


def test_own_expectations_and_the_catalogue_store_no_user_id(shop, capsys):
    own = [
        {
            "type": "expect_column_values_to_match_regex",
            "kwargs": {"column": "user_id", "regex": "^u"},
            "action": "warn",
        },
        {
            "type": "expect_column_distinct_values_to_be_in_set",
            "kwargs": {"column": "user_id", "value_set": ["x"]},
            "action": "warn",
        },
        {"type": "expect_column_max_to_be_between", "kwargs": {"column": "price", "max_value": 9}},
    ]
    items, day = {"path": "items.csv", "columns": {"item": "id"}}, date(2024, 3, 26)
    exit_status, said, checks = judged(
        shop, capsys, day, {"items.csv": "id\ni1\n"}, gates={"expectations": own}, items=items
    )
    assert (exit_status, "saw an error in the check" in said) == (3, True)
    assert list(checks.values())[-3:] == ["warned", "warned", "failed"]
    assert checks["items missing from the catalogue"] == "warned"
    home = shop.config.home_path
    assert "2024-03-26" in (home / "data_docs/index.html").read_text()
    stored = [
        *home.glob("data_docs/**/*.html"),
        *home.glob("data_docs/**/*.json"),
        *home.glob("nights/*/gate-*"),
    ]
    assert not [path for path in stored if re.search(r"secret\d", path.read_text())]
