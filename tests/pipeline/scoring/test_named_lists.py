import json

import pytest

from pipeline.errors import InputError
from pipeline.scoring.list_policies import list_policies
from tests.projects import HEADER, NO_NETWORK, make_project, nightrec

FILES = {
    "events/a.csv": HEADER + "ann,gone,2024-03-01,5\n",
    "items.csv": (
        "sku;Net Margin;code;brand;on_sale;note\n"
        "a;0,5;007;O'Neil;yes;n/a\nb;0,25;7;acme;no;3\nc;;8;acme;;4\nd;-1;9;;yes;5\ne;1;1;x;no;6\n"
    ),
}
ITEMS = {"path": "items.csv", "columns": {"item": "sku"}}


@pytest.fixture(scope="module")
def with_list(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")
    assert nightrec(make_project(folder, FILES, items=ITEMS), "ingest") == 0
    return lambda **settings: make_project(
        folder, items=ITEMS, models=NO_NETWORK, lists={"mine": settings}
    )


def policy_of(project):
    return list_policies(project, project.today())["mine"]


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("net_margin > 0.3", "ae"),
        ("`Net Margin` is null or code = '007'", "ac"),
        ('brand = "O\'Neil"', "a"),
        ("brand = \"O'Neil\" and code = '007'", "a"),
        ("on_sale", "ad"),
        ("brand in ('acme') and not on_sale", "b"),
    ],
)
def test_where_reads_the_item_files_own_columns(with_list, where, ids):
    assert policy_of(with_list(where=where)).items.allowed == set(ids)


def test_a_boost_is_over_the_median_and_a_blank_counts_as_that(with_list):
    assert policy_of(with_list(boost="Net Margin")).boosts == {"a": 1, "b": 0.5, "d": 0, "e": 2}


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"where": "margni > 1"}, "`margni`"),
        ({"where": "code >"}, "Syntax error"),
        ({"where": "note > 3"}, "'n/a'"),
        ({"where": "net_margin"}, "true or false"),
        ({"where": "true; DROP TABLE x"}, "Syntax error"),
        ({"boost": "brand"}, "cannot be cast"),
        ({"boost": "net_margin - 5"}, "above 0 for no item"),
    ],
)
def test_a_bad_expression_is_refused_by_name(with_list, settings, problem):
    with pytest.raises(InputError, match=rf"lists.mine.{next(iter(settings))} .*{problem}"):
        policy_of(with_list(**settings))


def test_numbers_are_read_by_the_column_and_variants_inherit_from_their_parent(tmp_path):
    rows = [
        {"sku": "tee", "kind": "tops", "us": "1,299", "de": "1.299", "more": {"a": 1}},
        {"sku": "s", "of": "tee", "either": "1,299", "more": []},
        {"sku": "m", "of": "tee", "us": "9.99", "de": "9,99", "either": "999", "more": "none"},
    ]
    items = {"path": "items.jsonl", "columns": {"item": "sku", "parent": "of", "category": "kind"}}
    lists = {"mine": {"where": "us > 1000 and de > 1000", "per": "category"}}
    files = FILES | {"items.jsonl": "\n".join(map(json.dumps, rows))}
    project = make_project(
        tmp_path, files, items=items, lists=lists, publish={"blocklist": ["tee"]}
    )
    assert nightrec(project, "ingest") == 0
    rules = policy_of(project).items
    assert (rules.allowed, rules.excluded) == ({"tee", "s"}, {"tee", "s", "m"})
    assert rules.categories["m"] == ["tops"]
    with pytest.raises(InputError, match='"1,299" in the column either'):
        policy_of(make_project(tmp_path, items=items, lists={"mine": {"boost": "either"}}))


def test_doctor_and_a_night_refuse_an_unknown_pin_before_any_training(tmp_path, capsys):
    lists = {"mine": {"pins": ["a", "gone", "A"], "where": "code > 1"}}
    project = make_project(tmp_path, FILES, items=ITEMS, lists=lists)
    for command in ("doctor", "run"):
        assert nightrec(project, command) != 0
        assert 'lists.mine.pins: no item file or event names "A".' in "".join(capsys.readouterr())
    assert not project.recorded_days()
