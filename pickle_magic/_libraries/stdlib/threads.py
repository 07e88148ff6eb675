"""Locks, queues, threads and asyncio."""

from dataclasses import replace

from pickle_magic._libraries.base import Sender, TypeAdvice
from pickle_magic._libraries.shared_advice import (
    POOL,
)

ENTRIES = [
    Sender("concurrent.futures.*"),
    replace(POOL, types="concurrent.futures.*Executor"),
    TypeAdvice(
        "_thread.lock _thread.RLock _thread.LockType threading.Condition threading.Event threading.Semaphore "
        "threading.Barrier asyncio.locks.*",
        "a lock",
        "a lock works only between the threads of one process",
        make="create the lock",
        caveat="the new lock will not keep other processes out",
        in_code="take {it} out of {function}; if workers must take turns, use {shared_lock}",
    ),
    TypeAdvice(
        "queue.Queue _queue.SimpleQueue asyncio.queues.Queue",
        "a queue",
        "this queue works only between the threads of one process",
        instead="return the results instead, or replace {it} with {shared_queue}",
    ),
    TypeAdvice(
        "threading.Thread subprocess.Popen multiprocessing.process.BaseProcess",
        "a thread or process",
        "a thread or a child process belongs to the process that started it",
        make="start it",
    ),
    TypeAdvice(
        "_thread._local _contextvars.*",
        "a per-thread variable",
        "a thread-local or context variable holds values that belong to this process's threads",
        make="create it",
        send="the values that you need from it",
        in_code="pass the value of {it} to {function}, or define it in a module and import it inside {function}",
    ),
    TypeAdvice(
        "builtins.coroutine builtins.async_generator",
        "a coroutine",
        "a coroutine is a paused function call",
        instead="send the async function and its arguments in place of {it}, and call it {there}",
    ),
    TypeAdvice(
        "concurrent.futures.*Future _asyncio.Future asyncio.futures.Future multiprocessing.pool.ApplyResult",
        "a future",
        "a future stands for work that is running in this process",
        instead="wait for {it} here, and keep its result in its place",
    ),
    TypeAdvice(
        "asyncio.events.AbstractEventLoop",
        "an event loop",
        "an event loop belongs to one thread of this process",
        instead="do not keep {it}: call `asyncio.get_running_loop()` where it is needed",
    ),
]
