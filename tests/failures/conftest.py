import pytest

from support.kernel import Kernel

SETUP = """
    %load_ext pickle_magic
    import gc, multiprocessing, os, pickle, sys, threading, time, weakref
    from concurrent.futures import ProcessPoolExecutor

    spawn = multiprocessing.get_context("spawn")
    fork = multiprocessing.get_context("fork" if os.name == "posix" else "spawn")
    def work(*arguments):
        return 1
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """A real kernel that the tests of one file share."""
    kernel = Kernel(tmp_path_factory.mktemp("kernel"))
    kernel.run(SETUP)
    yield kernel
    kernel.close()
