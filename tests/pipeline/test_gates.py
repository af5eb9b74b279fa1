from pipeline.gates.lists import check_lists
from tests.pipeline.projects import HEADER, make_project, nightrec

GOOD = "".join(f"u{n},a,2024-03-08,5\n" for n in range(200))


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
    assert "any click: saw 0" in capsys.readouterr().err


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
    frame = project.spark.createDataFrame
    results = check_lists(
        project.config,
        frame(
            [("popular", user, *row) for user, ranked in lists.items() for row in ranked]
            + [("blend", user, *row) for user, _ in histories[:-1] for row in lists["good"]],
            "model string, user_id string, rank int, item_id string, score double",
        ),
        frame(histories, "user_id string, item_ids array<string>"),
        frame([("z",)], "item_id string"),
    )
    assert {result["check"]: result["seen"] for result in results if not result["passed"]} == {
        "lists too short": 2,
        "lists too long": 1,
        "lists with repeats": 1,
        "lists with broken ranks": 1,
        "lists with seen items": 1,
        "lists with unavailable items": 1,
        "lists with bad scores": 1,
        "lists for unknown users": 1,
    }
