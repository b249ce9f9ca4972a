"""Engines that run the SQL of `gpulake ddl`. Each has its session in a time zone other than UTC."""

import multiprocessing
import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache

import pyarrow as pa

from gpulake.demo.programs import MissingProgramError

TIME_ZONE = "Asia/Kolkata"


class Engine:
    def __init__(self, name, execute, fetch):
        self.name = name
        self.execute = execute
        self.fetch = fetch
        """Takes a query, and returns a dict for each row."""

    def run_script(self, script):
        for statement in script.split(";\n\n")[:-1]:
            self.execute(statement)


@contextmanager
def duckdb():
    import duckdb

    with duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}) as session:
        session.execute(f"SET TimeZone = '{TIME_ZONE}'")
        yield Engine("duckdb", session.execute, lambda query: session.sql(query).to_arrow_table().to_pylist())


@contextmanager
def trino(port):
    from trino.dbapi import connect

    with connect(host="127.0.0.1", port=port, user="test", catalog="hive", timezone=TIME_ZONE) as session:

        def fetch(query):
            cursor = session.cursor()
            rows = cursor.execute(query).fetchall()
            return [{column.name: value for column, value in zip(cursor.description, row, strict=True)} for row in rows]

        yield Engine("trino", fetch, fetch)


def clickhouse():
    return _in_its_own_process("clickhouse", _ask_clickhouse)


def spark():
    if not shutil.which("java"):
        raise MissingProgramError("Spark needs Java 17 or later")
    return _in_its_own_process("spark", _ask_spark)


@contextmanager
def _in_its_own_process(name, ask):
    """Its threads and signal handlers would otherwise stay for later tests."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:

        def fetch(query):
            return process.submit(_with_plain_errors, ask, query).result()

        yield Engine(name, fetch, fetch)


def _with_plain_errors(ask, query):
    try:
        return ask(query)
    except Exception as error:  # An engine's own errors cannot be pickled.
        raise RuntimeError(f"{str(error)[:2000]}\nin: {query[:200]}") from None


def _ask_clickhouse(query):
    answer = _clickhouse_session().query(query, "ArrowStream").bytes()
    return pa.ipc.open_stream(answer).read_all().to_pylist() if answer else []


@cache
def _clickhouse_session():
    from chdb.session import Session

    session = Session()
    session.query(f"SET session_timezone = '{TIME_ZONE}'")
    return session


def _ask_spark(query):
    rows = _spark_session().sql(query)
    return rows.toArrow().to_pylist() if rows.columns else []


@cache
def _spark_session():
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.session.timeZone": TIME_ZONE,
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "1000",
        "spark.sql.codegen.wholeStage": "false",
    }
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
