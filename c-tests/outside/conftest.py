"""The options and fixtures of the outside tests."""

from pathlib import Path

import pytest

from outside.jobs import succeed
from outside.libraries import RELEASE_STAGE, ferrule
from outside.witness import Launch, Witness


def pytest_addoption(parser):
    parser.addoption("--stage", type=Path, default=RELEASE_STAGE, help="the Ferrule tree to test")
    parser.addoption(
        "--on-peers", action="store_true", help="check the tests: run them on the other MPIs"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--on-peers"):
        ours_only = [item for item in items if not item.get_closest_marker("also_on_peers")]
        config.hook.pytest_deselected(items=ours_only)
        items[:] = [item for item in items if item not in ours_only]


@pytest.fixture(scope="session")
def ours(pytestconfig):
    library = ferrule(pytestconfig.getoption("--stage").resolve())
    assert library.is_installed(), f"no install tree in {library.home}; `make stage` lays it"
    return library


@pytest.fixture
def tested(request):
    """Maps the peer that a program was built for to the library to run it on."""
    if request.config.getoption("--on-peers"):
        return lambda peer: peer
    library = request.getfixturevalue("ours")
    return lambda _peer: library


@pytest.fixture
def launch(tested):
    """Makes the usual Launch for a program that was built for `peer`."""

    def make(peer, ranks, **options):
        return Launch(tested(peer), ranks, tested(peer).home, **options)

    return make


@pytest.fixture(scope="session")
def witness_object(tmp_path_factory):
    shared_object = tmp_path_factory.mktemp("witness") / "witness.so"
    source = Path(__file__).with_name("witness.c")
    flags = ["-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-Werror"]
    succeed(["cc", *flags, source, "-o", shared_object, "-ldl"])
    return shared_object


@pytest.fixture
def witness(witness_object, tmp_path):
    return Witness(witness_object, tmp_path)


@pytest.fixture
def announce(capsys):
    """Prints a figure beside the test's name, also when the test passes."""

    def write(text):
        with capsys.disabled():
            print(f"({text})", end=" ")

    return write
