import pytest

from support.kernel import Kernel


@pytest.fixture(scope="session")
def shared_kernel(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("kernel"))
    kernel.run("%load_ext pickle_magic")
    yield kernel
    kernel.close()


@pytest.fixture
def kernel(shared_kernel):
    """A real kernel with the extension loaded and `threading` imported, which these tests share."""
    shared_kernel.run("%reset -f\nimport threading\n__spec__ = None")  # spawn reads it, and %reset deletes it
    return shared_kernel
