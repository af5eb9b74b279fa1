"""What users put on an exported table stays, and so do the rows that their readers see."""

from uuid import uuid4

import psycopg
import pytest

from tests.pipeline.export.stores import export, held, put_live
from tests.projects import make_project
from tests.servers import PASSWORD

# As the first release leaves it, but for the columns that an export must then add.
RELEASED = """
    CREATE TABLE shop_live (date date, user_id text COLLATE "C", rank integer, item_id text);
    CREATE INDEX nightrec_0123_user_id_idx ON shop_live (user_id);
    COMMENT ON TABLE shop_live IS 'Written by nightrec, and replaced by each export.';
    INSERT INTO shop_live VALUES ('2024-03-08', 'gone', 1, 'a');
"""
ADDITIONS = """
    GRANT SELECT (user_id) ON shop_live TO PUBLIC;
    ALTER TABLE shop_live ENABLE ROW LEVEL SECURITY;
    CREATE POLICY only_ann ON shop_live USING (user_id = 'ann');
    CREATE UNIQUE INDEX mine ON shop_live (user_id, rank);
    CREATE VIEW firsts AS SELECT user_id FROM shop_live WHERE rank = 1;
    CREATE TABLE audit (user_id text);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO audit VALUES (NEW.user_id); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER noted AFTER INSERT ON shop_live INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION note();
"""


@pytest.fixture
def admin(postgres):
    with psycopg.connect(postgres, autocommit=True) as connection:
        yield connection


@pytest.fixture
def url(postgres, admin):
    """Of a role with a schema of its own. A superuser would pass by row-level security."""
    role = f"role_{uuid4().hex}"
    admin.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    admin.execute(f"CREATE SCHEMA AUTHORIZATION {role}; GRANT USAGE ON SCHEMA {role} TO PUBLIC")
    admin.execute(f"SET search_path = {role}")
    return postgres.replace("//shop:", f"//{role}:")


@pytest.fixture
def owner(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def project(tmp_path):
    project = make_project(tmp_path)
    put_live(project, ["ann", "bob"], 1)
    return project


def users(connection, table="shop_live"):
    return sorted(user for (user,) in connection.execute(f"SELECT user_id FROM {table}"))


@pytest.mark.parametrize("forced", [False, True])
def test_policies_indexes_grants_triggers_and_views_survive(project, url, owner, admin, forced):
    assert export(project, url) == 0
    owner.execute(ADDITIONS + "ALTER TABLE shop_live FORCE ROW LEVEL SECURITY" * forced)
    put_live(project, ["ann", "cy"], 1)
    assert export(project, url) == 0
    assert users(admin) == users(admin, "audit") == ["ann", "cy"]
    assert users(owner) == users(owner, "firsts") == (["ann"] if forced else ["ann", "cy"])
    assert owner.execute("SELECT to_regclass('mine')::text").fetchone() == ("mine",)
    admin.execute("SET ROLE pg_monitor")  # any role that has only what PUBLIC has
    assert users(admin) == ["ann"]


def test_a_table_of_the_first_release_is_taken_over(project, url, owner):
    owner.execute(RELEASED + "CREATE VIEW mine AS TABLE shop_live")
    assert export(project, url) == 0
    assert users(owner, "mine") == [row[0] for row in held(url, "shop_live")[0]] == ["ann", "bob"]


def test_a_reader_in_a_transaction_keeps_its_rows_and_holds_up_no_export(project, url, owner):
    assert export(project, url) == 0
    owner.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert users(owner) == ["ann", "bob"]
    put_live(project, ["cy"], 1)
    assert export(project, url) == 0
    assert users(owner) == ["ann", "bob"]
    owner.execute("COMMIT")
    assert users(owner) == ["cy"]


@pytest.mark.parametrize(
    ("statement", "status", "words"),
    [
        ("ALTER TABLE shop_live_default ADD CHECK (rank > 1) NOT VALID", 1, "keeps what it held"),
        ("COMMENT ON TABLE shop_live IS NULL", 2, "nightrec did not write"),
        (
            "ALTER TABLE shop_live ADD UNIQUE (user_id);"
            "CREATE TABLE notes (user_id text REFERENCES shop_live (user_id) ON DELETE CASCADE)",
            2,
            "would change notes",
        ),
    ],
)
def test_an_export_that_cannot_be_done_leaves_every_row(
    project, url, owner, capsys, statement, status, words
):
    assert export(project, url) == 0
    owner.execute(statement)
    put_live(project, ["cy"], 1)
    assert export(project, url) == status
    assert words in capsys.readouterr().err
    assert users(owner) == ["ann", "bob"]


def test_a_role_that_a_policy_restricts_is_refused(project, url, owner, admin, capsys):
    assert export(project, url) == 0
    owner.execute(ADDITIONS)
    admin.execute("ALTER TABLE shop_live OWNER TO shop; GRANT ALL ON shop_live TO PUBLIC")
    assert export(project, url) == 2
    assert "BYPASSRLS" in capsys.readouterr().err
    assert users(admin) == ["ann", "bob"]


def test_a_published_table_with_no_replica_identity_is_replaced(project, url, admin):
    assert export(project, url) == 0
    admin.execute("CREATE PUBLICATION lists FOR TABLE shop_live")
    put_live(project, ["cy"], 1)
    assert export(project, url) == 0
    assert users(admin) == ["cy"]


def test_an_id_that_postgresql_cannot_hold_costs_only_its_own_rows(project, url, owner, capsys):
    put_live(project, ["ann", "an\0n", "".join(uuid4().hex for _ in range(300))], 2)
    assert export(project, url) == 0
    assert users(owner) == ["ann", "ann"]
    assert "lacks 4 rows" in capsys.readouterr().err


def test_an_error_does_not_show_the_password(project, url, capsys):
    assert export(project, f"{url}_missing") == 1
    assert PASSWORD not in capsys.readouterr().err
