"""Tokens, roles and TLS. Rules about other addresses are tested with nothing bound or dialled."""

import ssl
import stat
import subprocess
import urllib.request
from pathlib import Path

import pytest

import shortlist
from shortlist.transport.security import check_token
from shortlist.v1 import shortlist_pb2 as pb
from shortlist_server.config.access import Role, read_tokens
from shortlist_server.config.settings import parse_settings
from shortlist_server.rpc import handlers
from support import data
from support.certificates import certificates
from support.servers import SHORTLIST, Served, channel_to, service_in_process, status_of

TOKENS = """
[dashboard]
token = "reader-secret"
role = "reader"

[trainer]
token = "writer-secret"
role = "writer"

[operator]
token = "admin-secret"
role = "admin"

[team]
token = "team-secret"
role = "admin"
pools = ["ours", "planned"]
"""
SERVICE = pb.DESCRIPTOR.services_by_name["Shortlist"]
READS = {"GetPool", "GetBatch", "Search", "PseudoLabels", "Forgetting", "Duplicates", "Clusters"}
READS |= {"Curate", "Map"} | {m.name for m in SERVICE.methods if m.name.startswith("List")}
FOR_ADMINS = {"Delete", "DeletePool", "SetBudget", "Backup", "Check"}
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked")
    (folder / "tokens.toml").write_text(TOKENS)
    flags = ["--tokens-file", folder / "tokens.toml", "--metrics-port", 0]
    with Served(folder / "data", *flags) as server:
        with shortlist.connect(server.address, "admin-secret") as service:
            for name in ("ours", "theirs"):
                data.fill(service.create_pool(name), data.vectors("normal", 20, 3))
        yield server


def naming(method, pool):
    request = getattr(pb, method.input_type.name)()
    target = getattr(request, "view", request)
    if not hasattr(target, "pool"):
        return None
    target.pool = pool
    return request.SerializeToString()


@pytest.mark.parametrize("method", list(SERVICE.methods), ids=lambda method: method.name)
def test_each_method_admits_only_its_roles_and_pools(locked, method):
    def code(token, payload=b""):
        return status_of(channel, method.name, payload, token)[0]

    with channel_to(locked.address) as channel:
        for token in (None, "wrong", "admin-secre", "admin-secret2"):
            assert code(token) == "UNAUTHENTICATED"
        for token, allowed in (
            ("reader-secret", method.name in READS),
            ("writer-secret", method.name not in FOR_ADMINS),
            ("admin-secret", True),
        ):
            assert code(token) != "UNAUTHENTICATED"
            assert (code(token) != "PERMISSION_DENIED") == allowed
        if payload := naming(method, "theirs"):
            assert code("team-secret", payload) == "PERMISSION_DENIED"
        elif method.name not in ("ListPools", "ListStrategies"):
            assert code("team-secret") == "PERMISSION_DENIED"


def test_a_method_with_no_rule_is_denied(tmp_path, monkeypatch):
    assert set(handlers.METHODS) == set(SERVICE.methods_by_name)
    monkeypatch.delitem(handlers.METHODS, "ListPools")
    with service_in_process(tmp_path) as service, pytest.raises(shortlist.ServerError):
        service.pools()


def test_only_health_answers_a_stranger(locked):
    with channel_to(locked.address) as channel:
        assert status_of(channel, "/grpc.health.v1.Health/Check")[0] == "OK"
        for path in (REFLECTION, "/no.such/Method"):
            assert status_of(channel, path)[0] == "UNAUTHENTICATED"
        assert status_of(channel, REFLECTION, token="reader-secret")[0] == "OK"


def test_a_limited_token_learns_nothing_of_other_pools(locked):
    with shortlist.connect(locked.address, "team-secret") as service:
        assert [pool.name for pool in service.pools()] == ["ours"]
        with pytest.raises(shortlist.NotFound, match=r"Expected one of: ours\.$"):
            service.pool("planned")
        for name in ("theirs", "absent"):
            with pytest.raises(shortlist.PermissionDenied):
                service.pool("ours").duplicates(0.9, against=name)
        assert len(service.pool("ours").select(2)) == 2


def test_metrics_need_a_token_for_all_pools(locked):
    def code(path, token):
        url = f"http://127.0.0.1:{locked.banner.split()[-1]}{path}"
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).status
        except urllib.error.HTTPError as error:
            return error.code

    tokens = ("wrong", "team-secret", "reader-secret")
    assert [code("/metrics", token) for token in tokens] == [401, 403, 200]
    assert (code("/healthz", ""), code("/../ledger.sqlite", "admin-secret")) == (200, 404)


def test_the_log_names_callers_and_never_tokens(locked):
    with channel_to(locked.address) as channel:
        for token in ("reader-secret", "mistyped-secret"):
            status_of(channel, "DeletePool", token=token)
    assert "secret" not in locked.log.read_text()
    assert "dashboard" in {line.get("caller") for line in locked.logged()}


def test_names_never_become_paths_or_sql(tmp_path):
    names = ["../../escape", "'; DROP TABLE pools; --", "/etc/passwd", "a\0b", "{0}%s"]
    with service_in_process(tmp_path) as service:
        for name in names:
            pool = service.create_pool(name)
            pool.add([name], metadata={name: [name]})
            pool.push([name], name, [[1.0]], classes=[name], scores={name: [1]})
            pool.select(1, "score", score=name, name=name, where=[(name, "=", name)])
            pool.label([name], [name])
    with service_in_process(tmp_path) as service:
        for name in names:
            assert service.pool(name).labels().to_pylist()[0].items() >= {
                ("id", name),
                ("label", name),
                ("batch", name),
            }
    assert {path.name for path in tmp_path.iterdir()} == {"ledger.sqlite", "segments"}
    assert all(len(path.stem) == 32 for path in (tmp_path / "segments").iterdir())


def test_the_folder_and_the_socket_are_the_owners_alone(tmp_path):
    (folder := tmp_path / "data").mkdir(0o777)
    with shortlist.open(folder) as service:
        service.create_pool("p").add([1])
        service.backup(tmp_path / "backup")
        sockets = Path((folder / "address").read_text())
        for top in (folder, sockets, tmp_path / "backup"):
            assert not [p for p in (top, *top.rglob("*")) if stat.S_IMODE(p.stat().st_mode) & 0o077]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "[::]", "192.0.2.7", "example.test", ""])
def test_any_host_but_loopback_needs_tokens(host):
    strong = {"SHORTLIST_TOKEN": "a" * 16}
    for weak in ({}, {"SHORTLIST_TOKEN": ""}, strong | {"SHORTLIST_TOKENS": TOKENS}):
        with pytest.raises(shortlist.InvalidInput, match="anyone could reach"):
            parse_settings(["--host", host], weak)
    assert parse_settings(["--host", host], strong).tokens


@pytest.mark.parametrize(
    ("address", "local"),
    [
        *((own, True) for own in ("localhost:1", "127.0.0.9:1", "[::1]:1", "unix:/run/x")),
        *((own, False) for own in ("192.0.2.7:1", "localhost.test:1", "dns://127.0.0.1/far:1")),
        *((own, False) for own in ("ipv4:127.0.0.1:1,192.0.2.7:1", "localhost:1@far", "far")),
    ],
)
def test_a_token_travels_in_clear_text_only_to_loopback(address, local):
    check_token("secret", address, encrypted=True)
    if local:
        check_token("secret", address, encrypted=False)
    else:
        with pytest.raises(shortlist.InvalidInput, match="clear text"):
            check_token("secret", address, encrypted=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "does not list callers"),
        ("s3cret", "is not TOML"),
        ('token = "s3cret"', "does not list callers"),
        ('[a]\ntoken = "s3cret"', "needs the role"),
        ('[a]\ntoken = ""\nrole = "admin"', "needs a token"),
        ('[a]\ntoken = "s3cret"\nrole = "admin"\npool = ["x"]', "a key other than"),
        ('[a]\ntoken = "s3cret"\nrole = "admin"\npools = "x"', "as a list"),
        ('a = {token="s3cret", role="admin"}\nb = {token="s3cret", role="reader"}', "same token"),
    ],
)
def test_a_doubtful_tokens_file_is_refused_without_quoting_it(tmp_path, text, message):
    (tmp_path / "tokens").write_text(text)
    with pytest.raises(shortlist.InvalidInput, match=message) as refusal:
        read_tokens(tmp_path / "tokens", {})
    assert "s3cret" not in str(refusal.value)


def test_a_tokens_file_as_windows_saves_it(tmp_path):
    text = TOKENS.replace('"reader"', '"Reader"').replace("\n", "\r\n")
    (tmp_path / "tokens").write_text(text, "utf-8-sig", newline="")
    tokens = read_tokens(tmp_path / "tokens", {"SHORTLIST_TOKEN": "extra"})
    assert tokens.identify("bearer reader-secret").role is Role.READER
    assert tokens.identify("Bearer extra").role is Role.ADMIN


@pytest.mark.parametrize("mutual", [False, True])
def test_tls(tmp_path, mutual):
    ours, others = certificates(tmp_path / "ours"), certificates(tmp_path / "others")
    flags = [*ours.flags, "--metrics-port", 0, *(["--tls-client-ca", ours.ca] * mutual)]
    identity = {"client_cert": ours.client_cert, "client_key": ours.client_key} if mutual else {}
    refused = [{}, {"tls": True, **identity}, {"ca_cert": others.ca, **identity}]
    if mutual:
        stranger = {"client_cert": others.client_cert, "client_key": others.client_key}
        refused += [{"ca_cert": ours.ca}, {"ca_cert": ours.ca, **stranger}]
    with Served(tmp_path / "data", *flags, SHORTLIST_TOKEN="secret") as server:
        with shortlist.connect(server.address, "secret", ca_cert=ours.ca, **identity) as service:
            service.create_pool("p").add([1, 2])
        for link in refused:
            with pytest.raises(shortlist.Unavailable, match="TLS"):
                shortlist.connect(server.address, "secret", timeout=0, **link)
        with pytest.raises(shortlist.Unauthenticated):
            shortlist.connect(server.address, ca_cert=ours.ca, **identity)

        variables = {f"SHORTLIST_{name.upper()}": str(file) for name, file in identity.items()}
        command = [*SHORTLIST, "status", "p", "--server", server.address, "--ca-cert", ours.ca]
        assert b"samples" in subprocess.check_output(
            command, env=variables | {"SHORTLIST_TOKEN": "secret"}
        )
        trusting = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ours.ca))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trusting)
        assert opener.open(f"https://localhost:{server.banner.split()[-1]}/healthz").status == 200


def test_half_a_tls_setting_is_refused():
    for flag in ("--tls-cert", "--tls-key", "--tls-client-ca"):
        with pytest.raises(shortlist.InvalidInput, match="needs both"):
            parse_settings([flag, "file.pem"], {})
