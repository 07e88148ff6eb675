"""The drivers of database servers."""

from dataclasses import replace

from pickle_magic._libraries.shared_advice import (
    DATABASE_SERVER,
    QUERY_RESULT,
)

ENTRIES = [
    replace(QUERY_RESULT, types="psycopg*.?ursor pymysql.*Cursor"),
    replace(
        DATABASE_SERVER,
        types="psycopg*.?onnection pymysql.*.Connection mysql.*Connection* pyodbc.Connection oracledb.*Connection "
        "snowflake.*Connection pymongo.*Client redis.*.Redis",
    ),
]
