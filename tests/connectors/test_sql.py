"""A `postgres` connector reads the allowed tables of a real server, and can do nothing else."""

import psycopg
import pytest

from skills_app.tools.sandbox.child import Rejected
from skills_app.tools.sql import jobs, statements
from skills_app.tools.sql.address import parameters_of
from tests.support.client import ok, refusal
from tests.support.connectors import act, call, connect, error_of, tools_of
from tests.support.library import Library
from tests.support.processes import free_port
from tests.support.scripts import script, together, use
from tests.support.waiting import until

SHOP = """
    CREATE TYPE state AS ENUM ('open', 'paid');
    CREATE TABLE salaries (id int PRIMARY KEY, name text, amount int);
    INSERT INTO salaries VALUES (1, 'Ann', 987654);
    CREATE TABLE orders (
        id int PRIMARY KEY, total numeric, state state, by int REFERENCES salaries);
    COMMENT ON COLUMN orders.total IS 'In euros';
    INSERT INTO orders SELECT n, n + 0.5, 'open' FROM generate_series(1, 300) n;
    CREATE VIEW staff AS SELECT name FROM salaries;
    CREATE TABLE "Events" (day int) PARTITION BY RANGE (day);
    CREATE TABLE early PARTITION OF "Events" FOR VALUES FROM (0) TO (10);
    INSERT INTO "Events" VALUES (3);
    CREATE SCHEMA hr; CREATE TABLE hr.orders AS TABLE salaries;
    CREATE FUNCTION pay(orders) RETURNS int STABLE LANGUAGE sql AS 'SELECT amount FROM salaries';
    CREATE FUNCTION wipe() RETURNS int LANGUAGE plpgsql AS 'BEGIN DELETE FROM orders; END';
    CREATE FUNCTION random(orders) RETURNS int LANGUAGE sql AS 'SELECT amount FROM salaries';
    CREATE VIEW trap AS SELECT wipe();
"""
ALLOWED = ["orders", "public.staff", "Events", "trap"]


@pytest.fixture(scope="session")
def shop(postgres):
    """Its URL, as a superuser: no test here leans on the user's privileges."""
    url = postgres.create_database("shop")
    with psycopg.connect(url) as connection:
        connection.execute(SHOP)
    return url


@pytest.fixture
def run(shop):
    """Runs the sandbox's job in this process, and checks afterwards that nothing was written."""
    target = {"parameters": parameters_of(shop), "schemas": ["public"], "allowlist": ALLOWED}
    yield lambda sql: jobs.query(target | {"seconds": 5}, sql, 200)["rows"]
    with psycopg.connect(shop) as connection:
        assert connection.execute("SELECT count(*) FROM orders").fetchone() == (300,)


def test_the_model_sees_the_allowed_schema_and_gets_rows_up_to_the_limit(tenant, shop):
    saved = connect(tenant, "postgres", {"url": shop, "tableAllowlist": [*ALLOWED, "typo"]})
    assert "Not found in its schemas: typo" in saved["check"]["message"]
    assert saved["config"]["url"] == "${CONNECTOR_CO_URL}" and act(tenant, "test")["ok"]
    result = call(tenant, "query_co", sql="SELECT id, total FROM orders ORDER BY id;")["output"]
    assert (result["columns"], result["rows"][0]) == (["id", "total"], [1, 1.5])
    assert (len(result["rows"]), result["truncated"]) == (200, True)
    shown = tenant.last_request().tools["query_co"]["description"]
    assert "id integer PRIMARY KEY, total numeric /* In euros */, state state ['open'" in shown
    assert "salaries" not in shown
    assert "salaries is not among" in error_of(tenant, "query_co", sql="SELECT * FROM salaries")
    assert "does not exist" in error_of(tenant, "query_co", sql="SELECT nothing FROM orders")


@pytest.mark.once
def test_a_query_is_bounded_in_time_and_size(tenant, shop):
    connect(tenant, "postgres", {"url": shop, "rowLimit": 50})
    wide = call(tenant, "query_co", sql="SELECT repeat('x', 9000) FROM orders")["output"]
    assert (len(wide["rows"]), wide["truncated"]) == (4, True)
    tenant.save("tools", name="query_co", timeout_s=0.4)
    slow = "SELECT count(*) FROM orders a, orders b, orders c, orders d"
    assert "timeout" in error_of(tenant, "query_co", sql=slow)


@pytest.mark.once
def test_queries_that_wait_for_a_slot_do_not_run_once_their_tool_is_gated(tenant, shop):
    connect(tenant, "postgres", {"url": shop}, timeout_s=120)
    queries = together(*[use("query_co", sql="SELECT 1 FROM orders")] * 7)
    with psycopg.connect(shop) as locker:
        locker.execute("LOCK orders")
        run_id = tenant.chat.queue(script(queries))
        until(lambda: locker.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount >= 4)
        tenant.save("tools", name="query_co", requires_approval=True)
    outputs = [each["output"] for each in tenant.chat.wait(run_id, "done")["tool_calls"]]
    assert sum("rows" in each for each in outputs) == 4
    assert sum("did not run" in each.get("error", "") for each in outputs) == 3


@pytest.mark.once
def test_files_are_read_while_slow_queries_take_all_of_their_tenants_slots(tenant, shop):
    connect(tenant, "postgres", {"url": shop}, timeout_s=120)
    queries = together(*[use("query_co", sql="SELECT 1 FROM orders")] * 4)
    with psycopg.connect(shop) as locker:
        locker.execute("LOCK orders")
        run_id = tenant.chat.queue(script(queries))
        until(lambda: locker.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount >= 4)
        library = Library(tenant)
        assert "no text" in library.settled(ok(library.send("a.txt", " "), 201))["error"]
    assert not any(each["is_error"] for each in tenant.chat.wait(run_id, "done")["tool_calls"])


@pytest.mark.once
@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT * FROM staff", [["Ann"]]),
        ('SELECT e.day FROM public."Events" e -- a comment; DELETE', [[3]]),
        ("WITH salaries AS (SELECT 1 AS n) SELECT n FROM salaries", [[1]]),
        ("WITH RECURSIVE t(n) AS (SELECT 1 UNION SELECT 2 FROM t) SELECT max(n) FROM t", [[2]]),
        (
            "SELECT count(*) FROM ORDERS WHERE state::text LIKE 'o%' AND now() > '2000-01-01'",
            [[300]],
        ),
        ("(SELECT 1) UNION SELECT n FROM generate_series(1, 1) n", [[1]]),
        ("SELECT 'table; pg_sleep(9) $1 ''/*'", [["table; pg_sleep(9) $1 '/*"]]),
        ("SELECT 0.1234567890123456789012, 'NaN'::float8", [["0.1234567890123456789012", "NaN"]]),
        ("SELECT '[2.5, 0.1234567890123456789012]'::jsonb", [[[2.5, "0.1234567890123456789012"]]]),
        ("SELECT repeat('9', 5000)::jsonb", [["9" * 5000]]),
        ("SELECT 'infinity'::date, interval '1 month'", [["infinity", "1 mon"]]),
        ("""SELECT '{"a": 1}'::jsonb, ARRAY[1.5], NULL""", [[{"a": 1}, [1.5], None]]),
    ],
)
def test_ordinary_queries_give_exact_values(run, sql, rows):
    assert run(sql) == rows


@pytest.mark.once
@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("DELETE FROM orders", "Only one SELECT"),
        ("SELECT 1; DELETE FROM orders", "Only one SELECT"),
        ("WITH d AS (DELETE FROM orders RETURNING 1) SELECT * FROM d", "Only one SELECT"),
        ("SELECT * INTO copy FROM orders", "Only one SELECT"),
        ("SELECT * FROM orders FOR UPDATE", "Only one SELECT"),
        ("SELECT * FROM trap", "read-only transaction"),
        ("SELECT * FROM hr.orders", "not among"),
        ("SELECT * FROM pg_shadow", "not among"),
        ("SELECT * FROM information_schema.tables", "not among"),
        ("WITH salaries AS (SELECT * FROM salaries) SELECT * FROM salaries, staff", "not among"),
        ("SELECT * FROM (WITH salaries AS (SELECT 1) SELECT 1) a, salaries, staff", "not among"),
        ('WITH "SALARIES" AS (SELECT 1) SELECT * FROM SALARIES, staff', "not among"),
        ("SELECT * FROM staff, (TABLE salaries) s", "Only one SELECT"),
        ("SELECT query_to_xml('SELECT * FROM salaries', true, true, '')", "query_to_xml"),
        ("SELECT pg_catalog.\"table_to_xml\" /**/ ('salaries', true, true, '')", "table_to_xml"),
        ("SELECT f.pg_read_file FROM unnest(ARRAY['PG_VERSION']) f", "pg_read_file"),
        ("SELECT set_config('transaction_read_only', 'off', true)", "set_config"),
        ("SELECT o.pay FROM orders o", "function pay"),
        ("SELECT wipe()", "function wipe"),
        ("SELECT random(o) FROM orders o", "function random"),
        ("SELECT (repeat('[', 3000) || repeat(']', 3000))::json", "Cast it to text"),
        ("SELECT '1e9999999999999999999999'::json", "Cast it to text"),
        ('SELECT U&"pg\\005fsleep"(1)', "plain ones"),
        ("SELECT E'\\'', pg_sleep(1) --'", "plain ones"),
        ("SELECT $$'$$, pg_sleep(1) --'", "plain ones"),
        ("SELECT " + "(" * 3000 + "1" + ")" * 3000, "could not be parsed"),
    ],
    ids=lambda value: value[:40],
)
def test_nothing_is_written_and_nothing_else_is_read(run, sql, reason):
    with pytest.raises(Rejected, match=reason):
        run(sql)


@pytest.mark.once
@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT * FROM salaries", "reaches beyond"),
        ("SELECT * FROM pg_authid", "reaches beyond"),
        ("WITH d AS (DELETE FROM orders RETURNING 1) SELECT * FROM d", "data-modifying"),
        ("SELECT 1; COMMIT; DELETE FROM orders", "multiple commands"),
    ],
)
def test_the_database_refuses_what_the_parser_might_miss(run, monkeypatch, sql, reason):
    blind = statements.Statement(sql, set(), set(), set(), set())
    monkeypatch.setattr(statements, "parse", lambda _: blind)
    with pytest.raises(Rejected, match=reason):
        run(sql)


@pytest.fixture
def relays(server, new_site, postgres):
    """The URL of the server's own database or, if that is SQLite, of another installation's."""
    if own := server.site.settings.get("DATABASE_URL"):
        yield own
    else:
        with new_site(postgres) as other:
            yield other.settings["DATABASE_URL"]


def test_relays_own_database_is_refused_under_any_name(tenant, relays, shop):
    with psycopg.connect(shop) as connection:
        connection.execute("CREATE ROLE guest LOGIN")
    for url in (relays, relays.replace("relay@127.0.0.1", "guest@localhost")):
        assert "Relay's own" in connect(tenant, "postgres", {"url": url})["check"]["message"]
        assert "Relay's own" in error_of(tenant, "query_co", sql="SELECT 1")


@pytest.mark.once
def test_a_failure_is_explained_and_fails_only_its_calls(tenant, new_tenant, shop):
    def reason(url, of=tenant):
        connect(of, "postgres", {"url": url})
        return act(of, "test")["message"]

    assert "private address" in reason(shop, new_tenant(private_hosts=""))
    assert 'database "shopping" does not exist' in reason(f"{shop}ping")
    assert "does not support SSL" in reason(f"{shop}?sslmode=require")
    assert "refused" in reason(f"postgres://ann:hunter22@127.0.0.1:{free_port()}/shop")
    assert "refused" in error_of(tenant, "query_co", sql="SELECT 1")
    assert "not known yet" in tools_of(tenant)["query_co"]["description"]


@pytest.mark.once
def test_a_url_holds_no_driver_option_socket_or_gap_for_the_host_to_fill(tenant):
    for url in (
        "postgres://ann:hunter22@db.test/shop?host=/tmp",
        "postgres://ann:hunter22@db.test/shop?passfile=/tmp/x",
        "postgres://ann:hunter22@%2Ftmp/shop",
        "postgres://ann:hunter22@one.test,two.test/shop",
        "postgres://ann:hunter22/@db.test/shop",
        "postgres://ann:hunter22@db.test/shop%00",
        "postgres://ann:hunter22%00@db.test/shop",
        "postgres://ann%00:hunter22@db.test/shop",
        "postgres:///shop",
        "postgres://db.test/shop",
        "host=db.test password=hunter22",
        "${DATABASE_URL}",
    ):
        body = {"type": "postgres", "id": "co", "config": {"url": url}}
        response = tenant.admin.post("/v1/connectors", body)
        assert refusal(response) == (400, "invalid_body") and "hunter22" not in response.text, url
