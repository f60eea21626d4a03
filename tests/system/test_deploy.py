"""What can be checked of deploy/ without a container engine."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import shortlist
from shortlist_server.config.settings import parse_settings
from support.certificates import certificates
from support.servers import Served

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
IMAGE_VARIABLES = dict(re.findall(r"(SHORTLIST_\w+)=(\S+)", DOCKERFILE.partition("AS gpu")[0]))


def test_compose_needs_a_token_and_publishes_only_to_loopback():
    def config(**variables):
        command = ["docker-compose", "-f", ROOT / "deploy/compose.yaml", "config"]
        environment = {"PATH": os.environ["PATH"], **variables}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert "set it to a long secret" in config().stderr
    service = yaml.safe_load(config(SHORTLIST_TOKEN="a" * 32).stdout)["services"]["shortlist"]
    settings = parse_settings([], IMAGE_VARIABLES | service["environment"])
    assert {(port["host_ip"], port["target"]) for port in service["ports"]} == {
        ("127.0.0.1", settings.port),
        ("127.0.0.1", settings.metrics_port),
    }
    assert settings.data.is_relative_to(service["volumes"][0]["target"])


@pytest.mark.parametrize("tls", [False, True])
def test_composes_health_check_follows_the_tls_setting(tmp_path, tls):
    def healthy():
        return not subprocess.run([sys.executable, *test[2:]], env=variables).returncode

    compose = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())
    test, files = (
        compose["services"]["shortlist"]["healthcheck"]["test"],
        certificates(tmp_path / "t"),
    )
    variables = (
        {"SHORTLIST_TLS_CERT": str(files.server_cert), "SHORTLIST_TLS_KEY": str(files.server_key)}
        if tls
        else {}
    )
    with Served(tmp_path / "data", "--metrics-port", 0, **variables) as server:
        variables["SHORTLIST_METRICS_PORT"] = server.banner.split()[-1]
        assert healthy()
    assert not healthy()


def test_kustomize_builds_manifests_that_fit_the_server(tmp_path):
    folder = shutil.copytree(ROOT / "deploy/kubernetes", tmp_path / "kubernetes")
    files, secrets = certificates(tmp_path / "tls"), folder / "secrets"
    secrets.mkdir(exist_ok=True)
    shutil.copy(files.server_cert, secrets / "tls.crt")
    shutil.copy(files.server_key, secrets / "tls.key")
    tokens = re.search(r"```toml\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.S)[1]
    (secrets / "tokens.toml").write_text(tokens.replace("REPLACE", "a" * 32))
    output = subprocess.check_output(["kustomize", "build", folder])
    built = {manifest["kind"]: manifest for manifest in yaml.safe_load_all(output)}

    template = built["StatefulSet"]["spec"]["template"]
    pod, (container,) = template["spec"], template["spec"]["containers"]
    assert built["Service"]["spec"]["selector"] == template["metadata"]["labels"]
    assert pod["volumes"][0]["secret"]["secretName"] == built["Secret"]["metadata"]["name"]
    variables = {own["name"]: f"{folder}{own['value']}" for own in container["env"]}
    for path in map(Path, variables.values()):
        assert base64.b64decode(built["Secret"]["data"][path.name]) == path.read_bytes()
    settings = parse_settings([], IMAGE_VARIABLES | variables)
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports == {"grpc": settings.port, "metrics": settings.metrics_port}
    assert pod["terminationGracePeriodSeconds"] > settings.grace_seconds
    assert f"USER {pod['securityContext']['runAsUser']}" in DOCKERFILE


def test_the_kuberay_example_fits_the_server_and_keeps_ray_quiet():
    cluster = next(yaml.safe_load_all((ROOT / "deploy/kuberay/raycluster.yaml").read_text()))[
        "spec"
    ]
    head, server = cluster["headGroupSpec"]["template"]["spec"]["containers"]
    (group,) = cluster["workerGroupSpecs"]
    (worker,) = group["template"]["spec"]["containers"]
    for container in (head, worker, server):
        variables = {own["name"]: own.get("value", "a" * 32) for own in container["env"]}
        assert (variables["RAY_AUTH_MODE"], variables["RAY_USAGE_STATS_ENABLED"]) == ("token", "0")
    assert "/home/shortlist/ray_bootstrap_config.yaml" in str(head["volumeMounts"])
    tokens = {"SHORTLIST_TOKENS_FILE": "", "SHORTLIST_TOKEN": "a" * 32}
    settings = parse_settings([], IMAGE_VARIABLES | variables | tokens)
    assert settings.ray_shards == group["replicas"]
    assert settings.ray_cpus == int(worker["resources"]["limits"]["cpu"])


def test_the_images_commands_install_a_server_that_starts(tmp_path):
    stage = DOCKERFILE.partition("AS installed\n")[2].partition("\nFROM")[0]
    stage = stage.replace("/src", f"{tmp_path}/src").replace("/opt/", f"{tmp_path}/")
    path = f"{tmp_path}/shortlist/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PIP_QUIET": "1", "PIP_COMPILE": "0"}
    (tmp_path / "src").mkdir()
    for verb, rest in re.findall(r"^(COPY|RUN) (.*)", stage, re.M):
        script = f"cp -r {rest}" if verb == "COPY" else rest
        subprocess.check_call(["sh", "-c", script], cwd=ROOT, env=environment)
    shutil.rmtree(tmp_path / "src")

    words = [json.loads(own) for own in re.findall(r"^(?:ENTRYPOINT|CMD) (.*)", DOCKERFILE, re.M)]
    here = {"DATA": tmp_path / "data", "HOST": "127.0.0.1", "PORT": 0, "METRICS_PORT": 0}
    assert {f"SHORTLIST_{name}" for name in here} > IMAGE_VARIABLES.keys()
    environment |= {f"SHORTLIST_{name}": str(value) for name, value in here.items()}
    with subprocess.Popen(
        [*words[0], *words[1]],
        env=environment | {"SHORTLIST_TOKEN": "secret"},
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", server.stdout.readline())[0]
            with shortlist.connect(address, "secret") as service:
                pool = service.create_pool("p")
                pool.add([1, 2], [[0.0], [1.0]])
                assert len(pool.select(1)) == 1
        finally:
            server.terminate()
    assert server.returncode == 0
    demo = subprocess.check_output(["shortlist", "demo"], env=environment, cwd=tmp_path, text=True)
    assert demo.splitlines()[-1].split()[:2] == ["8", "160"]
