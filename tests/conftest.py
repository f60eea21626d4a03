import itertools

import pytest
from hypothesis import settings

import shortlist
from shortlist_index.faiss_build import has_faiss
from support.servers import Served, sharded_service

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

_numbers = itertools.count()


def pytest_runtest_setup(item):
    if item.get_closest_marker("faiss") and not has_faiss():
        pytest.skip("FAISS is not installed")


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="session")
def service(folder):
    """The embedded server, as users get it."""
    with shortlist.open(folder) as opened:
        yield opened


@pytest.fixture(scope="session")
def sharded(tmp_path_factory):
    with sharded_service(tmp_path_factory.mktemp("sharded")) as opened:
        yield opened


def _pool_maker(service):
    names = []

    def make(**options):
        names.append(f"pool-{next(_numbers)}")
        return service.create_pool(names[-1], **options)

    yield make
    for name in names:
        service.delete_pool(name)


@pytest.fixture
def new_pool(service):
    yield from _pool_maker(service)


@pytest.fixture
def new_sharded_pool(sharded):
    yield from _pool_maker(sharded)


@pytest.fixture(params=["new_pool", "new_sharded_pool"], ids=["one shard", "three shards"])
def any_pool(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def pool(new_pool):
    return new_pool()


@pytest.fixture
def served(tmp_path):
    """`shortlist serve` on a port of its own, to kill and restart."""
    server = Served(tmp_path / "data")
    yield server
    server.kill()
