import itertools

import pytest
from hypothesis import settings

import shortlist
from shortlist_index.backend.faiss_loader import faiss_serves
from support.ray_cluster import ray_cluster, served_on
from support.servers import DEVICE, Served, service_in_process, sharded_service

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

_numbers = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--ray", action="store_true", help="run the server's shards on a Ray cluster")


def pytest_runtest_setup(item):
    if item.get_closest_marker("ray") and not item.config.getoption("ray"):
        pytest.skip("needs `make test-ray`")
    if item.get_closest_marker("faiss") and not faiss_serves(DEVICE):
        pytest.skip("FAISS is not installed for this device")


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="session")
def cluster():
    with ray_cluster(3) as started:
        yield started


@pytest.fixture(scope="session")
def on_ray(cluster, tmp_path_factory):
    with served_on(cluster, tmp_path_factory.mktemp("ray") / "data") as server:
        yield server


@pytest.fixture(scope="session")
def service(folder, request):
    """The embedded server, as users get it; with --ray, a server whose shards are there."""
    if request.config.getoption("ray"):
        opened = shortlist.connect(request.getfixturevalue("on_ray").address)
    else:
        opened = shortlist.open(folder)
    with opened:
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
def local_pool(tmp_path):
    """On one shard in this process, whatever `service` is."""
    with service_in_process(tmp_path) as local:
        yield local.create_pool("local")


@pytest.fixture
def served(tmp_path):
    """`shortlist serve` on a port of its own, to kill and restart."""
    server = Served(tmp_path / "data")
    yield server
    server.kill()
