"""`shortlist.open`: one server for a folder, alive just as long as its clients."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import shortlist
from support.servers import eventually, server_process


def test_clients_share_one_server_that_ends_with_the_last(tmp_path):
    folder = tmp_path / ("long" * 40) / "data"
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(shortlist.open, [folder] * 2)
    first.create_pool("p").add([1])
    first.close()
    assert second.pool("p").status().samples == 1
    second.close()
    eventually(lambda: server_process(folder) is None)
    assert not (folder / "address").exists()
    with pytest.raises(shortlist.ShortlistError, match="closed"):
        second.pools()


def test_the_server_ends_when_its_client_dies_though_a_fork_lives_on(tmp_path):
    code = (
        f"import os, time, shortlist; service = shortlist.open({str(tmp_path)!r})\n"
        "if child := os.fork(): print(child, flush=True)\n"
        "time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as client:
        fork = psutil.Process(int(client.stdout.readline()))
        assert server_process(tmp_path)
        client.kill()
        eventually(lambda: server_process(tmp_path) is None, seconds=10)
        fork.kill()


def test_a_killed_server_is_started_again_and_a_copy_gets_its_own(tmp_path):
    with shortlist.open(tmp_path / "a") as service:
        pool = service.create_pool("p")
        pool.add([1])
        server_process(tmp_path / "a").kill()
        assert pool.status().samples == 1
        shutil.copytree(tmp_path / "a", tmp_path / "b")
        with shortlist.open(tmp_path / "b") as copy:
            copy.pool("p").add([2])
        assert server_process(tmp_path / "b") is None
        assert pool.status().samples == 1


def test_a_file_is_not_a_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(shortlist.Unavailable, match="as a data folder"):
        shortlist.open(tmp_path / "file")


def test_an_absent_server_is_named_with_the_remedy(tmp_path):
    with pytest.raises(shortlist.Unavailable, match="shortlist serve"):
        shortlist.connect(f"unix:{tmp_path}/nobody", timeout=0.1)


def test_importing_loads_no_heavy_library():
    code = "import sys, shortlist; print({'torch', 'faiss', 'pandas', 'sklearn'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
