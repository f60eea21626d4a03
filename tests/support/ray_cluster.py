"""A Ray cluster of several nodes that cannot leave this machine."""

import os
import secrets
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from support.servers import Served


def require_isolation(interfaces):
    if [name for _, name in interfaces] != ["lo"]:
        raise RuntimeError(
            "Ray is started only under tests/support/isolated, as by `make test-ray`"
        )


@contextmanager
def ray_cluster(nodes):
    """A head with no cores, and that many nodes of one."""
    require_isolation(socket.if_nameindex())
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        # Without this file the head asks the clouds' metadata addresses where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        variables = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "500",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # selects loopback
        }
        with mock.patch.dict(os.environ, variables):
            from ray.cluster_utils import Cluster

            cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False})
            try:
                for _ in range(nodes):
                    cluster.add_node(num_cpus=1)
                yield cluster
            finally:
                cluster.shutdown()


def served_on(cluster, folder, *flags, hidden=True):
    """If `hidden`, the data is on a file system that only the server can see."""
    folder.mkdir()
    mounted = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', folder]
    flags = ("--ray", cluster.address, "--metrics-port", 0, *flags)
    return Served(folder, *flags, prefix=mounted if hidden else ())
