import pytest
from django.db import IntegrityError, NotSupportedError, OperationalError, connection, transaction
from django.test.utils import CaptureQueriesContext

from agentsite.ledger.postgresql import cursor as preparing

pytestmark = [pytest.mark.production_only, pytest.mark.django_db(transaction=True)]


def run(sql, *params):
    with connection.preparing_cursor() as cursor:
        cursor.execute(sql, params)
        return cursor.fetchall() if "SELECT" in sql else cursor.rowcount


@pytest.fixture
def notes():
    run("CREATE TABLE notes (id int PRIMARY KEY)")
    yield
    run("DROP TABLE notes")


@pytest.mark.parametrize("value", [1, 2**40, 2**70, True, "100% '中' $2 %s", "", None])
def test_a_value_comes_back_as_it_went(value):
    assert run("SELECT %s, '%%'", value) == [(value, "%")]


def test_a_first_statement_begins_the_transaction(notes):
    with pytest.raises(IntegrityError), transaction.atomic():
        for _ in range(2):
            assert run("INSERT INTO notes VALUES (%s)", 1) == 1
    assert run("SELECT id FROM notes") == []


def test_a_statement_that_a_migration_outdated_fails_only_once(notes):
    run("SELECT id FROM notes")
    run("ALTER TABLE notes ALTER id TYPE bigint")
    with pytest.raises(NotSupportedError):
        run("SELECT id FROM notes")
    assert run("SELECT id FROM notes") == []


def test_a_connection_keeps_only_so_many_statements(monkeypatch):
    count = "SELECT count(*) FROM pg_prepared_statements"
    before = run(count)
    monkeypatch.setattr(preparing, "MAX_PREPARED", 0)
    assert [run(f"SELECT {number} + %s", 1) for number in range(2)] == [[(1,)], [(2,)]]
    assert run(count) == before


def test_a_lost_connection_is_an_outage():
    for sql in ("SELECT pg_terminate_backend(pg_backend_pid())", "SELECT 1"):
        with pytest.raises(OperationalError):
            run(sql)
    connection.close()
    assert run("SELECT 1") == [(1,)]


def test_django_counts_its_statements():
    with CaptureQueriesContext(connection) as captured:
        run("SELECT %s", 7)
    assert [query["sql"] for query in captured] == ["SELECT %s"]
