"""Advice that holds for the types of several libraries. Each uses it as `replace(ADVICE, types=...)`."""

from pickle_magic._libraries.base import TypeAdvice

QUERY_RESULT = TypeAdvice(
    "",
    "a query result",
    "a query result reads its rows through a connection of this process",
    instead="fetch the rows here and keep those in place of {it}, or send the query and run it {there}",
)
LOCAL_DATABASE = TypeAdvice(
    "",
    "a database connection",
    "a connection is valid only in the process that opened it",
    make="open the connection",
    send="the database's path",
    caveat="a new connection sees neither an in-memory database nor uncommitted rows",
)
DATABASE_SERVER = TypeAdvice(
    "",
    "a database connection",
    "a connection is valid only in the process that opened it",
    make="open the connection",
    send="its address",
)
NETWORK_CLIENT = TypeAdvice(
    "",
    "a network client",
    "a client owns sockets, locks and TLS state of this process",
    make="create the client",
    send="its settings",
)
EVENT_WRITER = TypeAdvice(
    "",
    "a TensorBoard writer",
    "a TensorBoard writer owns an open event file",
    make="create the writer",
    send="its log directory",
)
POOL = TypeAdvice(
    "",
    "a pool",
    "a pool owns threads or processes of this process",
    make="start the pool",
)
