"""Three databases, each able to run a query on a frame as the table `data`."""

import os
import sqlite3
import subprocess
import tempfile
from collections import namedtuple
from contextlib import closing, contextmanager
from functools import partial
from glob import glob
from pathlib import Path
from shutil import chown, which

import duckdb
import pandas as pd
import psycopg
import pytest
from psycopg import sql

Engine = namedtuple("Engine", ["dialect", "query"])
_TYPES = {"b": "boolean", "i": "bigint", "f": "double precision", "M": "timestamp", "O": "text"}


def _in_duckdb(frame, query):
    with duckdb.connect() as database:
        database.register("data", frame)
        return database.sql(query).df()


def _in_sqlite(frame, query):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("data", database, index=False)
        return pd.read_sql(query, database)


def _in_postgresql(folder, frame, query):
    columns = sql.SQL(", ").join(
        sql.SQL("{} " + _TYPES[cells.dtype.kind]).format(sql.Identifier(name))
        for name, cells in frame.items()
    )
    with psycopg.connect(host=folder, user="tester", dbname="postgres") as database:
        database.execute(sql.SQL("CREATE TEMPORARY TABLE data ({})").format(columns))
        with database.cursor().copy("COPY data FROM STDIN") as copy:
            for row in frame.astype(object).where(frame.notna(), None).to_numpy():
                copy.write_row(row)
        rows = database.execute(query)
        return pd.DataFrame(rows.fetchall(), columns=[each.name for each in rows.description])


DUCKDB, SQLITE = Engine("duckdb", _in_duckdb), Engine("sqlite", _in_sqlite)


@contextmanager
def postgresql():
    """A server of its own, which listens only on a socket in a temporary folder."""
    control = which("pg_ctl") or max(glob("/usr/lib/postgresql/*/bin/pg_ctl"), default=None)
    if control is None:
        pytest.skip("PostgreSQL is not installed.")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            chown(folder, user)

        def run(*words):
            command = [control, "-s", "-D", Path(folder, "data"), *words]
            subprocess.run(command, check=True, user=user, cwd=folder)

        run("init", "-o", "-U tester -A trust -E UTF8 --no-locale --no-sync")
        run("start", "-l", "log", "-o", f"-k {folder} -h ''")
        try:
            yield Engine("postgresql", partial(_in_postgresql, folder))
        finally:
            run("stop", "-m", "immediate")
