"""The server, with real clients of PostgreSQL."""

import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import psycopg
import pytest
from conftest import need

import ripplestream as rs

COMMAND = [sys.executable, "-m", "ripplestream"]
ENDLESS = "SELECT sum(a.value * b.value) FROM generate_series(1, 3000000) a, generate_series(1, 3000000) b"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    times = pd.date_range("2026-01-05", periods=120, freq="min", tz="UTC")
    with rs.Store(folder / "store") as store:
        store.write_series("pump-1", pd.DataFrame({"time": times, "flowRate": range(120), "on": True}))
        store.write_series("tank", pd.DataFrame({"time": times.tz_localize(None), "level": 0.5}))
    return folder


@contextmanager
def serving(folder, *flags):
    command = [*COMMAND, "serve", "store", "--listen", "0", "--json", *flags]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(json.loads(server.stdout.readline())["address"].split(":")[1])
        finally:
            server.terminate()
        assert server.wait(30) == 0


@pytest.fixture(scope="module")
def port(folder):
    with serving(folder) as port:
        yield port


def connect(port, **options):
    return psycopg.connect(host="127.0.0.1", port=port, user="me", connect_timeout=30, **options)


def psql(port, *commands):
    need(shutil.which("psql"), "psql is not installed")
    arguments = ["psql", "-XAt", "-h", "127.0.0.1", "-p", str(port), "-v", "ON_ERROR_STOP=1"]
    done = subprocess.run(
        [*arguments, *(f"--command={it}" for it in commands)], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_psql_queries_and_describes(port):
    assert psql(port, 'SELECT max(time), sum(flowrate) FROM "pump-1"; SELECT 1.5, NULL') == [
        "2026-01-05 01:59:00.000000+00|7140",
        "1.5|",
    ]
    assert [line.split("|")[1:3] for line in psql(port, r"\d")] == [
        ["pump-1", "table"],
        ["series", "view"],
        ["tank", "table"],
    ]
    assert len(psql(port, r"\dt")) == 2
    assert psql(port, r"\dn")[0].startswith("public")
    assert psql(port, r'\d "pump-1"') == [
        "time|timestamp with time zone|||",
        "flowRate|bigint|||",
        "on|boolean|||",
    ]


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_sends_and_gets_each_type(port, binary):
    moment = datetime(2026, 1, 5, 1, 2, 3, 400)
    values = [
        True,
        7,
        2**40,
        -1.5,
        "it's; --",
        None,
        moment,
        moment.replace(tzinfo=UTC),
        date(2026, 1, 5),
        timedelta(2, 3),
    ]
    with connect(port) as connection:
        marks = ", ".join(["%b" if binary else "%t"] * len(values))
        assert list(connection.execute(f"SELECT {marks}", values, binary=binary).fetchone()) == values
        assert connection.execute("SELECT 1.25::numeric(5, 2), 'inf'::float8", binary=binary).fetchone() == (
            Decimal("1.25"),
            float("inf"),
        )
        query = (
            "SELECT count(*) FROM series(%s) WHERE time >= %s AND flowrate < %s AND stream = ANY(%s) LIMIT %s"
        )
        # From the sixth run on, psycopg prepares the statement.
        for most in range(100, 108):
            parameters = ["pump-*", "2026-01-05 01:00", most, ["pump-1", "x"], 1]
            assert connection.execute(query, parameters, binary=binary).fetchall() == [(most - 60,)]
        with pytest.raises(psycopg.errors.UndefinedTable):
            connection.execute("SELECT * FROM nope")
        connection.rollback()
        assert len(list(connection.cursor().stream("SELECT * FROM tank"))) == 120


def test_a_prepared_statement_is_described_before_it_is_bound(port):
    with connect(port, autocommit=True) as connection:
        raw = connection.pgconn
        raw.prepare(b"q", b'SELECT flowrate FROM "pump-1" WHERE time = $1 AND flowrate > $2')
        described = raw.describe_prepared(b"q")
        assert [described.param_type(0), described.param_type(1), described.fname(0)] == [
            1184,
            20,
            b"flowRate",
        ]
        assert raw.exec_prepared(b"q", [b"2026-01-05 01:07:00+01", b"5"]).get_value(0, 0) == b"7"


def test_each_query_sees_the_newest_commit(tmp_path):
    with rs.Store(tmp_path / "store") as store, serving(tmp_path) as port, connect(port) as connection:
        for count in (1, 2):
            store.write_series("a", [5], mode="append")
            assert connection.execute("SELECT count(*) FROM a").fetchone() == (count,)


def test_what_grafana_sends(port):
    """These follow postgresMetaQuery.ts and macros.go of Grafana's PostgreSQL data source."""
    path = "string_to_array(current_setting('search_path'),',')"
    on_path = f"""quote_ident(table_schema) IN (
        SELECT CASE WHEN trim(s[i]) = '"$user"' THEN user ELSE trim(s[i]) END
        FROM generate_series(array_lower({path},1), array_upper({path},1)) as i, {path} s)"""
    tables = f"""SELECT CASE WHEN {on_path} THEN quote_ident(table_name)
        ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table"
        FROM information_schema.tables
        WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog', '_timescaledb_cache')
        ORDER BY CASE WHEN {on_path} THEN 0 ELSE 1 END, 1"""
    columns = f"""SELECT quote_ident(column_name) AS "column", data_type AS "type"
        FROM information_schema.columns WHERE CASE WHEN array_length(parse_ident(NAME),1) = 2
        THEN quote_ident(table_schema) = (parse_ident(NAME))[1]
            AND quote_ident(table_name) = (parse_ident(NAME))[2]
        ELSE quote_ident(table_name) = NAME AND {on_path} END"""
    during = """"time" BETWEEN '2026-01-05T00:30:00.123Z' AND '2026-01-05T01:30:00Z'"""
    bucket = 'floor(extract(epoch from "time")/3600)*3600 AS "time"'
    midnight = datetime(2026, 1, 5, tzinfo=UTC).timestamp()
    answers = {
        "SELECT current_setting('server_version_num')::int/100 as version": [(1600,)],
        "SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'": [],
        """SELECT schema_name AS "name" FROM information_schema.schemata ORDER BY schema_name""": [
            ("public",)
        ],
        tables: [('"pump-1"',), ("series",), ("tank",)],
        columns.replace("NAME", "'public.tank'"): [
            ('"time"', "timestamp without time zone"),
            ("level", "double precision"),
        ],
        columns.replace("NAME", """'"pump-1"'""") + " AND data_type = 'bigint'": [('"flowRate"', "bigint")],
        f"""SELECT {bucket}, AVG("flowRate") FROM "pump-1" WHERE {during} GROUP BY 1 ORDER BY 1""": [
            (midnight, 45),
            (midnight + 3600, 75),
        ],
        f"""SELECT {bucket}, stream AS metric, count(level) FROM series('tank')
            WHERE {during} GROUP BY 1, 2 ORDER BY 1""": [
            (midnight, "tank", 29),
            (midnight + 3600, "tank", 31),
        ],
    }
    with connect(port, autocommit=True) as connection:
        for ping in (";", "-- ping"):
            assert connection.pgconn.exec_(ping.encode()).status == psycopg.pq.ExecStatus.EMPTY_QUERY
        for query, rows in answers.items():
            assert connection.execute(query).fetchall() == rows
            assert connection.execute(query, prepare=True, binary=True).fetchall() == rows


def test_a_client_reaches_no_file_and_changes_nothing(folder, port):
    (folder / "secret.csv").write_text("x\n1\n")
    before = sorted(folder.rglob("*"))
    statements = [
        f"SELECT * FROM '{folder}/secret.csv'",
        f"SELECT * FROM read_csv('{folder}/secret.csv')",
        f"SELECT * FROM 'http://127.0.0.1:{port}/x.csv'",
        f"SELECT pg_read_file('{folder}/secret.csv')",
        f"CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{folder}/secret.csv'",
        f"COPY (SELECT 1) TO '{folder}/out.csv'",
        f"EXPLAIN ANALYZE COPY tank TO '{folder}/out.csv'",
        "WITH gone AS (DELETE FROM tank RETURNING *) SELECT * FROM gone",
        "INSERT INTO tank VALUES (now(), 1)",
        "DROP TABLE tank",
        "SELECT * INTO other FROM tank",
        "SELECT repeat('x', 2000000000)",
        "SET TIME ZONE 'Asia/Tokyo'",
    ]
    with connect(port, autocommit=True) as connection:
        for statement in statements:
            with pytest.raises(psycopg.ProgrammingError):
                connection.execute(statement)
        assert connection.execute("SELECT count(*) FROM tank").fetchone() == (120,)
    assert sorted(folder.rglob("*")) == before


def test_queries_are_limited_and_can_be_cancelled(folder, port):
    limits = ["--timeout", "2s", "--memory", "5MB", "--connections", "1"]
    with serving(folder, *limits) as limited, connect(limited, autocommit=True) as connection:
        with pytest.raises(psycopg.errors.QueryCanceled, match="--timeout"):
            connection.execute("SELECT count(*) FROM generate_series(1, 100000000000) WHERE value % 7 = 9")
        with pytest.raises(psycopg.errors.OutOfMemory):
            connection.execute("SELECT value FROM generate_series(1, 10000000) ORDER BY -value")
        with pytest.raises(psycopg.OperationalError, match="--connections"):
            connect(limited)
        assert connection.execute("SELECT 1").fetchone() == (1,)
    with connect(port, autocommit=True) as connection:
        # The server has only so many threads, so each cancelled query must have given its own back.
        for _ in range(os.cpu_count() + 1):
            threading.Timer(0.5, connection.cancel_safe).start()
            with pytest.raises(psycopg.errors.QueryCanceled, match="user request"):
                connection.execute(ENDLESS)
        assert connection.execute("SELECT count(DISTINCT time) FROM tank").fetchone() == (120,)


def test_other_addresses_need_a_password_and_tls(folder):
    (folder / "password").write_text("s3cret\r\n")
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=127.0.0.1"
    subprocess.run(["openssl", *request.split()], cwd=folder, check=True, capture_output=True)
    password, tls = ["--password-file", "password"], ["--cert-file", "cert.pem", "--key-file", "key.pem"]
    for flags in ([], password, tls):
        command = [*COMMAND, "serve", "store", "--listen", "0.0.0.0:0", *flags]
        refused = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
        assert refused.returncode == 2
        assert "needs a password and TLS" in refused.stderr

    with serving(folder, *password, *tls) as port:
        with connect(
            port, password="s3cret", sslmode="verify-full", sslrootcert=folder / "cert.pem"
        ) as connection:
            assert connection.execute("SELECT count(*) FROM tank").fetchone() == (120,)
        for options, words in [
            ({"password": "wrong"}, "assword"),
            ({"password": "s3cret", "sslmode": "disable"}, "TLS"),
        ]:
            with pytest.raises(psycopg.OperationalError, match=words):
                connect(port, **options)


def message(kind, body):
    return kind + struct.pack("!I", len(body) + 4) + body


def replies(port, *messages):
    """The kinds of the messages that the server answers with, until it hangs up."""
    with socket.create_connection(("127.0.0.1", port), 30) as line:
        line.sendall(
            message(b"", struct.pack("!I", 196608) + b"user\0me\0\0")
            + b"".join(messages)
            + message(b"X", b"")
        )
        with line.makefile("rb") as file:
            kinds = ""
            while head := file.read(5):
                file.read(struct.unpack("!I", head[1:])[0] - 4)
                kinds += chr(head[0])
            return kinds


def test_nothing_is_answered_before_the_password(folder):
    (folder / "password").write_text("s3cret")
    with serving(folder, "--password-file", "password") as port:
        for attempt in (b"", message(b"p", b"s3cret\0"), message(b"p", b"SCRAM-SHA-256\0\0\0\0\1x")):
            assert set(replies(port, attempt, message(b"Q", b"SELECT 1\0"))) <= {"R", "E", "Z"}


def test_a_portal_is_read_in_parts(port):
    bound = [message(b"P", b"\0SELECT * FROM tank LIMIT 3\0\0\0"), message(b"B", b"\0\0" + bytes(6))]
    parts = [message(b"E", b"\0" + struct.pack("!I", rows)) for rows in (2, 2**31 - 1)]
    assert replies(port, *bound, *parts, message(b"S", b"")).endswith("Z12DDsDCZ")
