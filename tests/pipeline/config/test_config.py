import re
from pathlib import Path

import pytest

from models.registry import MODELS
from pipeline.config import Config, load_config
from pipeline.config.loading import _section_in
from pipeline.config.secrets import with_secrets
from pipeline.errors import InputError
from pipeline.tables.declarations import TABLES
from scripts.reference import written

MINIMAL = "events: {path: e.csv, columns: {user: u, item: 1, time: t}}\n"
DOCS = Path(__file__).parents[3] / "docs"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "nightrec.yaml").write_text(text, encoding=encoding)
    return load_config(tmp_path / "nightrec.yaml")


def test_defaults_and_paths_relative_to_the_file(tmp_path):
    config = load(tmp_path, MINIMAL)
    assert list(config.model_settings) == ["ssept", "purs", "popular", "blend"]
    assert (config.publish.serve, config.home_path) == ("blend", tmp_path / "warehouse")


def test_popular_is_always_there_and_an_empty_section_takes_defaults(tmp_path):
    config = load(tmp_path, MINIMAL + "models:\n  purs:\npublish:\n")
    assert (list(config.model_settings), config.publish.serve) == (
        ["purs", "popular", "blend"],
        "blend",
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_opens_as_windows_saves_it(tmp_path, encoding):
    assert load(tmp_path, MINIMAL + "home: entrepôt\r\n", encoding).home == "entrepôt"


def test_a_stray_byte_in_a_comment_changes_no_value(tmp_path):
    (file := tmp_path / "a.yaml").write_bytes(f"{MINIMAL}home: Größe\n".encode() + b"# caf\xe9\n")
    assert load_config(file).home == "Größe"


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("publsh: {}", 'unknown key "publsh". Did you mean "publish"?'),
        ("models: {ssept: {epoch: 3}}", 'unknown key "models.ssept.epoch". Did you mean "epochs"?'),
        ("models: {sept: {}}", 'Did you mean "ssept"?'),
        ("publish: {k: 0}", "publish.k: Input should be greater than 0 (found: 0)"),
        ("publish: {serve: best}", 'publish.serve is "best"'),
        ("models: {din: {}}\npublish: {serendipity: 1}", "needs purs under models"),
        ("models: {purs: {unexpectedness: false}}\npublish: {serendipity: 1}", "needs purs"),
        ("models: {din: {schedule: exponential, final_rate_share: 0}}", "final_rate_share above 0"),
        ("timezone: Paris", 'no time zone is called "Paris"'),
        ("items: {path: i.csv}", "items.columns is required"),
        ("models: {ssept: {heads: 7}}", "heads (7) must divide"),
        ("clicks: {threshold: 7, scale: [1, 5]}", "not on the scale"),
        ("airflow: {schedule: nightly}", "airflow.schedule"),
        ("seed: 1\nseed: 2", 'line 3: not valid YAML (the key "seed" is given twice)'),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(tmp_path, extra, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(tmp_path, MINIMAL + extra)


def test_the_environment_names_the_file_and_holds_the_secrets(tmp_path, monkeypatch):
    load(
        tmp_path, MINIMAL + "mlflow: {tracking_uri: 'x://a:${PASS}@b'}\nspark: {conf: {key: hush}}"
    )
    monkeypatch.setenv("NIGHTREC_CONFIG", str(tmp_path / "nightrec.yaml"))
    config = load_config()
    assert not re.search("hush|PASS", str(config.shareable()))
    with pytest.raises(InputError, match="PASS, which is not set"):
        with_secrets(config.mlflow.tracking_uri, "mlflow.tracking_uri")
    monkeypatch.setenv("PASS", "s3")
    assert with_secrets(config.mlflow.tracking_uri, "") == "x://a:s3@b"


def keys_of(section):
    for name, field in section.model_fields.items():
        yield name
        if inner := _section_in(field.annotation):
            yield from keys_of(inner)


def test_the_docs_name_every_key_and_their_reference_is_current():
    pages = [path.read_text() for path in DOCS.glob("*.md")]
    assert (set(keys_of(Config)) | set(MODELS)) - set(re.findall(r"\w+", "".join(pages))) == set()
    assert list(map(written, pages)) == pages, "Run `make docs`."
    assert all(f"**`{name}`**" in "".join(pages) for name in TABLES)


def test_the_manuals_links_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            known = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in known, (page.name, file, anchor)


def test_the_manuals_whole_config_is_valid():
    config = load_config(DOCS / "example.yaml")
    assert config.arms["earners"].publish.list_keys() == {
        "k": 12,
        "items": "all",
        "max_seen": 3,
        "optimise": "value",
    }
