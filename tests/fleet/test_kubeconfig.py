"""For the same kubeconfig, our client must send what the real kubectl sends to a server on loopback."""

import base64
import contextlib
import http.server
import json
import os
import select
import socket
import ssl
import subprocess
import sys
import threading
import time

import pytest
import uvloop

from kubeallot.api.errors import InputError
from kubeallot.client.rest import client as client_module
from kubeallot.client.rest import credentials
from kubeallot.client.rest.client import Client
from kubeallot.client.rest.failures import ApiError
from kubeallot.client.rest.proxies import proxy_for
from tests.real_cluster import need_programs

# Only the proxy below is ever asked for this name.
PROXIED_HOST = "api.kubeallot.invalid"
EXEC_V1 = "client.authentication.k8s.io/v1"
PLUGIN = f"""#!{sys.executable} -S
import os, sys
here = os.path.dirname(sys.argv[0])
with open(here + "/calls", "a") as calls:
    request = os.environ["KUBERNETES_EXEC_INFO"].strip()
    print(request, sys.argv[1:], os.environ.get("WHO"), sep="\\t", file=calls)
print(open(here + "/answer").read())
"""


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Two self-signed certificates. Each is its own authority."""
    need_programs()
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "client"):
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        names = f"subjectAltName=IP:127.0.0.1,DNS:{PROXIED_HOST},DNS:other-name"
        files = "-keyout", f"{name}.key", "-out", f"{name}.crt"
        subprocess.run(
            [*command.split(), "-addext", names, *files], cwd=folder, check=True, capture_output=True
        )
    return {path.name: path.read_text() for path in folder.iterdir()} | {"folder": folder}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        """As an OpenID Connect issuer, it gives a token that lasts."""
        self.rfile.read(int(self.headers["Content-Length"]))
        token = id_token(4_000_000_000)["auth-provider"]["config"]["id-token"]
        self._reply({"access_token": "a", "id_token": token, "refresh_token": "second"})

    def _reply(self, answer):
        body = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        if self.path.endswith("/openid-configuration"):
            self._reply({"token_endpoint": f"https://127.0.0.1:{self.server.server_port}/token"})
            return
        certificate = self.connection.getpeercert()
        headers = [(name.lower(), value) for name, value in self.headers.items()]
        self.server.seen.append(
            {
                "path": self.path.partition("?")[0],
                "headers": sorted(
                    each for each in headers if each[0].startswith(("authorization", "imperso"))
                ),
                "certificate": certificate and certificate["subject"],
                "serverName": getattr(self.connection, "asked_name", None),
            }
        )
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def do_CONNECT(self):
        """As a proxy, it leads to the one server of the test, whatever is asked for."""
        self.server.seen.append({"connect": self.path, "login": self.headers["Proxy-Authorization"]})
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(OSError), socket.create_connection(self.server.target) as target:
            other = {target: self.connection, self.connection: target}
            while (ready := select.select(list(other), [], [], 10)[0]) and (data := ready[0].recv(65536)):
                other[ready[0]].sendall(data)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(seen, tls=None, target=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.target = seen, target
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


class Setup:
    """A server, a proxy, and a kubeconfig in a folder other than the working one."""

    def __init__(self, folder, keys, port, proxy_port, seen):
        self.folder, self.keys, self.port, self.seen = folder, keys, port, seen
        self.proxy = f"http://name:word@127.0.0.1:{proxy_port}"
        self.path = folder / "config"
        (folder / "bin").mkdir(parents=True)
        (folder / "bin/login").write_text(PLUGIN)
        (folder / "bin/login").chmod(0o755)
        (folder / "token").write_text("from-file\n")
        for name in ("server.crt", "client.crt", "client.key"):
            (folder / name).write_text(keys[name])
        self.issue(token="issued")

    def issue(self, version=EXEC_V1, **status):
        answer = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        (self.folder / "bin/answer").write_text(json.dumps(answer))

    def encoded(self, name):
        return base64.b64encode(self.keys[name].encode()).decode()

    def write(self, user, cluster=None, path=None):
        usual = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": "server.crt"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "x",
            "clusters": [{"name": "c", "cluster": usual | (cluster or {})}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        }
        (path or self.path).write_text(json.dumps(config))

    def kubectl(self):
        command = ["kubectl", "get", "--raw", "/version"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return self._taken() if done.returncode == 0 else done.stderr

    def ours(self, times=1, between=lambda: None):
        async def main():
            async with Client(None) as client:
                for _ in range(times):
                    await client.request("GET", "/version")
                    between()

        uvloop.run(main())
        return self._taken()

    def _taken(self):
        calls = self.folder / "bin/calls"
        lines = [line.split("\t") for line in calls.read_text().splitlines()] if calls.exists() else []
        calls.unlink(missing_ok=True)
        taken = [*self.seen, *({"execInfo": json.loads(info), "rest": rest} for info, *rest in lines)]
        self.seen.clear()
        return taken

    def same(self):
        expected = self.kubectl()
        assert self.ours() == expected
        return expected


@pytest.fixture
def setup(keys, tmp_path, monkeypatch):
    tls, seen = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    tls.load_cert_chain(keys["folder"] / "server.crt", keys["folder"] / "server.key")
    tls.load_verify_locations(keys["folder"] / "client.crt")
    tls.verify_mode = ssl.CERT_OPTIONAL
    tls.sni_callback = lambda connection, name, _: setattr(connection, "asked_name", name)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", os.path.join("home", "config"))
    with serving(seen, tls) as port, serving(seen, target=("127.0.0.1", port)) as proxy_port:
        yield Setup(tmp_path / "home", keys, port, proxy_port, seen)


def plugin(**fields):
    return {"exec": {"apiVersion": EXEC_V1, "command": "./bin/login", "interactiveMode": "Never", **fields}}


def id_token(expires_at):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expires_at}).encode()).decode().rstrip("=")
    config = {"client-id": "a", "idp-issuer-url": "https://127.0.0.1:1", "id-token": f"a.{claims}.c"}
    return {"auth-provider": {"name": "oidc", "config": config}}


USERS = {
    "token": ({"token": "plain"}, "Bearer plain"),
    "token file": ({"tokenFile": "token"}, "Bearer from-file"),
    "token and file": ({"token": "plain", "tokenFile": "token"}, "Bearer from-file"),
    "password": ({"username": "a", "password": "b"}, "Basic YTpi"),
    "certificate": ({"client-certificate": "client.crt", "client-key": "client.key"}, "client"),
    "impersonation": (
        {
            "token": "plain",
            "as": "system:serviceaccount:a:b",
            "as-uid": "1",
            "as-groups": ["one", "two"],
            "as-user-extra": {"example.com/scope 100%": ["x", "y"]},
        },
        "impersonate-extra-example.com%2fscope%20100%25",
    ),
    "relative plugin": (plugin(args=["a b"], env=[{"name": "WHO", "value": "me"}]), "Bearer issued"),
    "plugin beside a token": (plugin() | {"token": "plain"}, "Bearer plain"),
    "plugin and impersonation": (plugin() | {"as": "someone"}, "someone"),
    "oidc": (id_token(4_000_000_000), "Bearer a."),
}


@pytest.mark.parametrize(("user", "sign"), USERS.values(), ids=USERS)
def test_a_user_is_sent_as_kubectl_sends_it(setup, user, sign):
    setup.write(user)
    assert sign in json.dumps(setup.same())


def test_inline_certificates_and_a_server_name(setup):
    user = {
        f"client-{part}-data": setup.encoded(f"client.{end}")
        for part, end in (("certificate", "crt"), ("key", "key"))
    }
    authority = {"certificate-authority": "", "certificate-authority-data": setup.encoded("server.crt")}
    setup.write(user, authority | {"tls-server-name": "other-name"})
    assert setup.same()[0]["serverName"] == "other-name"


def test_a_plugin_is_told_of_the_cluster_and_may_give_a_certificate(setup):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    setup.write(plugin(provideClusterInfo=True), {"tls-server-name": "other-name", "extensions": [extension]})
    setup.issue(clientCertificateData=setup.keys["client.crt"], clientKeyData=setup.keys["client.key"])
    request, call = setup.same()
    assert request["certificate"] and call["execInfo"]["spec"]["cluster"]["config"] == {"audience": "x"}


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy", None])
def test_a_proxy_is_used(setup, monkeypatch, variable):
    cluster = {"server": f"https://{PROXIED_HOST}:6443"}
    if variable:
        monkeypatch.setenv(variable, setup.proxy)
    setup.write({"token": "plain"}, cluster if variable else cluster | {"proxy-url": setup.proxy})
    assert setup.same()[0] == {"connect": f"{PROXIED_HOST}:6443", "login": "Basic bmFtZTp3b3Jk"}


def test_the_environment_s_proxy_is_not_used_for_loopback(setup, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", setup.proxy)
    setup.write({"token": "plain"})
    assert len(setup.same()) == 1


def test_the_first_file_wins_and_each_has_its_own_folder(setup, monkeypatch, tmp_path):
    setup.write({"token": "second", "as": "dropped"})
    first = {"users": [{"name": "u", "user": {"tokenFile": "token"}}]}
    (tmp_path / "first").write_text(json.dumps(first))
    (tmp_path / "token").write_text("first")
    (tmp_path / "empty").write_text("")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["missing", "empty", "first", str(setup.path)]))
    assert setup.same()[0]["headers"] == [("authorization", "Bearer first")]


@pytest.mark.parametrize(
    ("user", "cluster", "error"),
    [
        ({"token": "a", "as-groups": ["one"]}, {}, "as: is needed"),
        ({"token": "a", "username": "b", "password": "c"}, {}, "cannot be combined"),
        ({"client-certificate": "client.crt"}, {}, "client-key: is needed"),
        ({"tokenFile": "missing"}, {}, "missing"),
        ({"token": "a"}, {"insecure-skip-tls-verify": True}, "cannot be combined"),
        ({"auth-provider": {"name": "gcp"}}, {}, '"gcp" is not supported'),
        (plugin(command="./bin/missing", installHint="install it"), {}, "install it"),
        (plugin(apiVersion=f"{EXEC_V1}beta1"), {}, "answered as"),
        (plugin(apiVersion=f"{EXEC_V1}alpha1"), {}, "exec.apiVersion"),
        (plugin(interactiveMode="Always"), {}, "needs a terminal"),
    ],
)
def test_what_kubectl_refuses_is_an_error(setup, user, cluster, error):
    setup.write(user, cluster)
    assert isinstance(setup.kubectl(), str)
    with pytest.raises(InputError, match=error):
        setup.ours()
    assert not setup.seen


def test_a_server_that_the_authority_did_not_sign_gets_nothing(setup):
    setup.write({"token": "a"}, {"certificate-authority": "client.crt"})
    assert "x509" in setup.kubectl()
    with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
        setup.ours()
    assert not setup.seen


@pytest.mark.parametrize(
    ("user", "cluster", "error"),
    [
        ({"token": "a", "as-role": "b"}, {}, "user u: as-role: is not an option that kubeallot supports"),
        ({"token": "a"}, {"new-option": True}, "cluster c: new-option: is not an option"),
        (plugin(newOption=True), {}, "newOption"),
        ({"token": "a"}, {"proxy-url": "socks5://127.0.0.1:1"}, "only http:// and https:// proxies"),
        (id_token(1), {}, "has no valid id-token"),
    ],
)
def test_an_option_that_we_do_not_support_is_an_error(setup, user, cluster, error):
    setup.write(user, cluster)
    with pytest.raises(InputError, match=error):
        setup.ours()


def test_a_token_is_replaced_when_it_expires_without_waiting_for_a_refusal(setup, monkeypatch):
    monkeypatch.setattr(client_module, "_SECONDS_BETWEEN_LOGINS", 0)
    setup.write(plugin())
    setup.issue(token="old", expirationTimestamp="2020-01-01T00:00:00Z")
    sent = setup.ours(3, between=lambda: setup.issue(token="new"))
    assert [each["headers"][0][1] for each in sent[:3]] == ["Bearer old", "Bearer new", "Bearer new"]


def test_in_a_pod_the_service_account_is_used_and_its_token_is_read_again(setup, monkeypatch):
    (setup.folder / "ca.crt").write_text(setup.keys["server.crt"])
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", setup.folder)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(setup.port))
    assert setup.ours()[0]["headers"] == [("authorization", "Bearer from-file")]
    assert uvloop.run(credentials.load_credentials(None, None)).expires_at <= time.time() + 60


def test_credentials_never_cross_a_network_without_tls(setup):
    setup.write({"token": "plain"}, {"server": f"http://{PROXIED_HOST}", "certificate-authority": ""})
    assert uvloop.run(credentials.load_credentials(None, None)).headers == ()


@pytest.mark.parametrize(
    ("host", "exempt", "is_direct"),
    [
        ("api.example.com", "example.com", True),
        ("example.com", "other.org, EXAMPLE.com", True),
        ("example.com", ".example.com", False),
        ("api.example.com", "*.example.com", True),
        ("notexample.com", "example.com", False),
        ("example.com:6443", "example.com:6443", True),
        ("example.com", "example.com:6443", False),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("192.0.2.7", "2.7", False),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("example.com", "*", True),
        ("example.com", "", False),
    ],
)
def test_no_proxy(host, exempt, is_direct):
    proxy = proxy_for(f"https://{host}", "", {"HTTPS_PROXY": "proxy:3128", "NO_PROXY": exempt})
    assert proxy == (None if is_direct else "http://proxy:3128")


def test_an_expired_id_token_is_renewed_and_the_new_refresh_token_is_kept(setup):
    user = id_token(1)
    user["auth-provider"]["config"] |= {
        "idp-issuer-url": f"https://127.0.0.1:{setup.port}",
        "idp-certificate-authority-data": setup.encoded("server.crt"),
        "refresh-token": "first",
    }
    setup.write(user)
    assert uvloop.run(credentials.load_credentials(str(setup.path), None)).expires_at == 4_000_000_000
    assert "refresh-token: second" in setup.path.read_text()
