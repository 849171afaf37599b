import pytest

from harness import KEPT, Labrun


@pytest.fixture
def labrun(tmp_path):
    """labrun with an empty cache and state, for tests that start no VM."""
    return Labrun(tmp_path, tmp_path / "home")


@pytest.fixture
def lab(tmp_path):
    """labrun with the image and the warm VMs that all tests share. Mark the test "vm"."""
    return Labrun(tmp_path, KEPT)


@pytest.fixture(scope="module")
def module_lab(tmp_path_factory):
    """The same, for one run that several tests look at."""
    return Labrun(tmp_path_factory.mktemp("lab"), KEPT)
