import asyncio
import base64
import json
import os
import sys
import tempfile
import traceback

import pytest

from muster.errors import UserError
from muster.kube import kubeconfig
from muster.kube.credentials import load_credentials
from muster.service.http.certificates import self_signed_key_pair

SECRET = "s3cr3t"


@pytest.fixture(autouse=True)
def empty_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith("KUBE") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)


def config(user=None, cluster=None, name="main"):
    return json.dumps(
        {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": name}}],
            "clusters": [{"name": name, "cluster": {"server": "https://api.example.com"} | (cluster or {})}],
            "users": [{"name": name, "user": user or {"token": SECRET}}],
        }
    )


def plugin(code):
    return {
        "exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": sys.executable,
            "args": ["-c", code],
        }
    }


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config").write_text(text)
        return load_credentials(tmp_path / "config")

    return load


def authorization(credentials):
    return dict(credentials.headers)["Authorization"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "no current-context"),
        ("[]\n- x", "not valid YAML at line 2"),
        (f"token: {SECRET}: x", "not valid YAML at line 1"),
        ("clusters: 3", r"not a kubeconfig.*\$\.clusters"),
        ("current-context: gone", "no context 'gone'; it has none"),
        (config(cluster={"insecure-skip-tls-verify": "false"}), "Expected `bool`.*insecure-skip-tls-verify"),
        (config().replace('"user": "main"', '"user": "gone"'), "no user 'gone'; it has 'main'"),
        (config(cluster={"server": ""}), "needs a `server`"),
        (config(cluster={"certificate-authority": "absent"}), "cannot read .*certificate-authority"),
        (config(cluster={"certificate-authority-data": "eA=="}), "not a PEM certificate"),
        (config(cluster={"proxy-url": f"socks5://me:{SECRET}@proxy"}), "proxy must be an http"),
        (config({"client-certificate-data": "x"}), "client-certificate-data is not base64"),
        (config({"client-certificate-data": "eA=="}), "not a matching"),
        (config({"token": f"{SECRET}\r\nHost: x"}), "not one line"),
        (config({"tokenFile": "absent"}), "cannot read .*tokenFile"),
        (config({"auth-provider": {"name": "unknown"}}), "auth-provider gave no token"),
        (config({"exec": {"apiVersion": "v1", "command": "./no", "installHint": "get\nit"}}), "; get it"),
        (config(plugin(f"exit('{SECRET}')")), "exited with 1"),
        (config(plugin(f"print('{SECRET}')")), "did not print an ExecCredential"),
        (config(plugin("print('{\"status\": {}}')")), "neither a token nor a certificate"),
    ],
    ids=lambda value: value[:40],
)
def test_a_fault_is_one_line_without_secrets(load, text, complaint):
    with pytest.raises(UserError, match=complaint) as raised:
        load(text)
    assert "\n" not in str(raised.value)
    assert SECRET not in "".join(traceback.format_exception(raised.value))


def test_a_missing_kubeconfig_is_named(tmp_path):
    with pytest.raises(UserError, match="no kubeconfig found"):
        load_credentials()
    with pytest.raises(UserError, match=r"cannot read kubeconfig .*absent"):
        load_credentials(tmp_path / "absent")


def test_no_repr_shows_the_token(load):
    credentials = load(config())
    assert SECRET not in repr(credentials) + repr(credentials._read())


def test_the_first_file_of_kubeconfig_wins(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / name).write_text(config(name=name))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in ("absent", "a", "b")))
    assert load_credentials().namespace == "a"
    assert load_credentials(context="b").namespace == "b"


def test_a_pod_uses_its_service_account_and_follows_the_token(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "fd00::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    (tmp_path / "ca.crt").write_bytes(self_signed_key_pair())
    (tmp_path / "namespace").write_text("muster-system")
    (tmp_path / "token").write_text("old\n")
    credentials = load_credentials()
    assert (credentials.server, credentials.namespace) == ("https://[fd00::1]:6443", "muster-system")
    assert authorization(credentials) == "Bearer old"
    (tmp_path / "token").write_text("new\n")
    asyncio.run(credentials.reload())
    assert authorization(credentials) == "Bearer new"


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ({"token": "inline", "tokenFile": "token"}, "Bearer filed"),
        ({"token": "", "username": "me", "password": "pw"}, "Basic bWU6cHc="),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": "e30.e30.x"}}}, "Bearer e30.e30.x"),
    ],
)
def test_ways_of_logging_in(load, tmp_path, user, expected):
    (tmp_path / "token").write_text("filed\r\n", encoding="utf-8-sig")
    assert authorization(load(config(user))) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_kubeconfig_that_was_saved_on_windows(tmp_path, encoding):
    (tmp_path / "config").write_text(config({"token": "t", "as": "zoë"}) + "\r\n", encoding=encoding)
    headers = dict(load_credentials(tmp_path / "config").headers)
    assert headers == {"Authorization": "Bearer t", "Impersonate-User": "zoë"}


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a key passes through a temporary file")
def test_inline_keys_need_no_writable_disk(load, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    pem = base64.b64encode("# Autorité\n".encode() + self_signed_key_pair()).decode()
    user = {"client-certificate-data": pem, "client-key-data": pem}
    assert load(config(user, {"certificate-authority-data": pem})).tls.cert_store_stats()["x509"] == 1


@pytest.mark.parametrize(
    ("edited", "token"),
    [
        (config({"token": "new"}), "new"),
        (config({"token": "new"}, name="other"), "old"),
        (config({"token": "new"}, {"server": "https://other.example.com"}), "old"),
        ("{half", "old"),
    ],
    ids=["token", "context", "server", "broken"],
)
def test_an_edited_kubeconfig_is_followed_only_for_the_same_cluster(load, tmp_path, edited, token):
    credentials = load(config({"token": "old"}))
    (tmp_path / "config").write_text(edited)
    asyncio.run(credentials.reload())
    assert authorization(credentials) == f"Bearer {token}"


def test_a_failed_reload_keeps_the_old_token(load, tmp_path, caplog):
    (tmp_path / "token").write_text("old")
    credentials = load(config({"tokenFile": "token"}))
    (tmp_path / "token").unlink()
    asyncio.run(credentials.reload())
    assert authorization(credentials) == "Bearer old"
    assert "cannot read" in caplog.text


@pytest.mark.parametrize(("expiry", "runs"), [("2999-01-01T00:00:00Z", 1), ("2001-01-01T00:00:00Z", 2)])
def test_an_exec_plugin_runs_again_only_near_expiry(load, tmp_path, expiry, runs):
    reply = json.dumps({"status": {"token": "issued", "expirationTimestamp": expiry}})
    credentials = load(config(plugin(f"open({str(tmp_path / 'runs')!r}, 'a').write('x'); print({reply!r})")))

    async def make_requests():
        for _ in range(3):
            credentials.keep_fresh()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(make_requests())
    assert authorization(credentials) == "Bearer issued"
    assert (tmp_path / "runs").read_text() == "x" * runs


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        ("https://api.example.com", "", True),
        ("https://api.example.com", ".example.com", False),
        ("https://10.96.0.1", "other, 10.96.0.0/12", False),
        ("https://10.96.0.1", "192.168.0.0/16", True),
        ("https://127.0.0.1:6443", "", False),
        ("https://[::1]:6443", "", False),
        ("https://api.example.test", "*.example.test", False),
        ("https://example.test", "*.example.test", True),
        ("https://example.test", ".example.test", True),
        ("https://example.test", "EXAMPLE.test", False),
        ("https://api.example.test", "example.test:443", False),
        ("https://api.example.test", "example.test:6443", True),
        ("https://anexample.test", "example.test", True),
        ("https://api.example.test", "localhost,*", False),
        ("https://api.example.test", ",:443,[,10.0.0.0/99", True),
        ("https://[fd00::1]", "[fd00::1]:443", False),
        ("https://[fd00::1]:6443", "[fd00::1]:443", True),
        ("https://[fd00::1]:6443", "fd00:0::1", False),
        ("https://[fd00::1]", "10.0.0.0/8,fd00::/8", False),
        ("https://10.96.0.1", "10.96.0.1:443", False),
        ("https://10.96.0.1", "0.1", True),
    ],
)
def test_proxies_come_from_the_environment(load, monkeypatch, server, no_proxy, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example.com:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (load(config(cluster={"server": server})).proxy is not None) == proxied
