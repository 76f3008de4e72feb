"""Logging in and HTTP's corners, against scripted servers on loopback."""

import asyncio
import contextlib
import json
import os
import sys
import time

import pytest
import uvloop

from kubeallot.api.errors import InputError
from kubeallot.client.rest import client as client_module
from kubeallot.client.rest.client import Client
from kubeallot.client.rest.credentials import load_credentials
from kubeallot.client.rest.failures import UNREACHABLE, ApiError, persist
from kubeallot.fleet.work_queue import WorkQueue

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"


@contextlib.asynccontextmanager
async def server(answer):
    """Yields its URL, and the port and head of each request. `answer` gives bytes, and whether to hang up."""
    requests = []

    async def serve(reader, writer):
        with contextlib.suppress(asyncio.IncompleteReadError), contextlib.closing(writer):
            hangs_up = False
            while not hangs_up:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                requests.append((writer.get_extra_info("peername")[1], head))
                data, hangs_up = answer(head)
                writer.write(data)

    listener = await asyncio.start_server(serve, "127.0.0.1", 0)
    with contextlib.closing(listener):
        yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}", requests


def kubeconfig(path, url, user=None, **cluster):
    name = path.name
    config = {
        "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": url, **cluster}}],
        "users": [{"name": name, "user": user or {"token": "secret"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }
    path.write_text(json.dumps(config))
    return str(path)


@pytest.mark.parametrize(
    ("data", "hangs_up", "connections"),
    [
        (OK, False, 1),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n", False, 1),
        (b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}", True, 2),
        (b"HTTP/1.0 200 OK\r\n\r\n{}", True, 2),
    ],
)
def test_every_framing_of_an_answer_is_read(tmp_path, data, hangs_up, connections):
    async def main():
        async with (
            server(lambda _: (data, hangs_up)) as (url, requests),
            Client(kubeconfig(tmp_path / "a", f"{url}/prefix/")) as client,
        ):
            assert [await client.request("GET", "/version") for _ in range(2)] == [b"{}", b"{}"]
        assert len({port for port, _ in requests}) == connections
        assert requests[0][1].startswith("GET /prefix/version HTTP/1.1\r\n")

    uvloop.run(main())


@pytest.mark.parametrize(
    ("data", "hangs_up"), [(OK[:-1], True), (b"", True), (b"SSH-2.0\r\n", False), (b"", False)]
)
def test_a_cut_garbled_or_missing_answer_is_no_answer(tmp_path, monkeypatch, data, hangs_up):
    answers = iter([(data, hangs_up), (OK, False)])

    async def main():
        async with (
            server(lambda _: next(answers)) as (url, _),
            Client(kubeconfig(tmp_path / "a", url)) as client,
        ):
            with monkeypatch.context() as patch, pytest.raises(ApiError) as raised:
                patch.setattr(client_module, "_REQUEST_SECONDS", 60 if data or hangs_up else 1)
                await client.request("GET", "/version")
            assert raised.value.status == UNREACHABLE
            assert await client.request("GET", "/version") == b"{}"

    uvloop.run(main())


def test_each_request_on_a_connection_has_its_own_time_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(client_module, "_REQUEST_SECONDS", 1)
    answers = iter([(OK, False), (b"", False)])

    async def main():
        async with (
            server(lambda _: next(answers)) as (url, requests),
            Client(kubeconfig(tmp_path / "a", url)) as client,
        ):
            await client.request("GET", "/version")
            await asyncio.sleep(0.3)
            began = time.monotonic()
            with pytest.raises(ApiError, match="timed out"):
                await asyncio.wait_for(client.request("GET", "/version"), 60)
            assert time.monotonic() - began >= 1
        assert len({port for port, _ in requests}) == 1

    uvloop.run(main())


def test_an_exec_plugin_is_asked_again_when_its_token_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(client_module, "_SECONDS_BETWEEN_LOGINS", 0)
    issued = tmp_path / "issued.json"
    version = "client.authentication.k8s.io/v1"
    plugin = {
        "apiVersion": version,
        "command": sys.executable,
        "args": ["-c", f"print(open({str(issued)!r}).read())"],
    }

    def issue(token):
        issued.write_text(
            json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}})
        )

    def answer(head):
        return OK if "Bearer new" in head else OK.replace(b"200 OK", b"401 Unauthorized"), False

    async def main():
        issue("old")
        async with (
            server(answer) as (url, requests),
            Client(kubeconfig(tmp_path / "a", url, {"exec": plugin})) as client,
        ):
            issue("new")
            assert await persist(lambda: client.request("GET", "/version")) == b"{}"
        assert ["Bearer old" in head for _, head in requests] == [True, False]

    uvloop.run(main())


def test_the_first_kubeconfig_names_the_context_and_its_proxy_is_used(tmp_path, monkeypatch):
    async def main():
        async with (
            server(lambda _: (OK, False)) as (proxy, proxied),
            server(lambda _: (OK, False)) as (url, direct),
        ):
            files = (
                kubeconfig(tmp_path / "first", url, **{"proxy-url": proxy}),
                kubeconfig(tmp_path / "second", url),
            )
            monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files))
            async with Client(None) as client:
                assert await client.request("GET", "/version") == b"{}"
            assert (proxied[0][1].split()[1], direct) == (f"{url}/version", [])
            async with Client(None, "second") as client:
                await client.request("GET", "/version")
            assert len(direct) == 1

    uvloop.run(main())


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda config: config.pop("current-context"), "no context is current"),
        (lambda config: config.update(contexts=[]), "cannot be used as a kubeconfig"),
        (lambda config: config["clusters"][0]["cluster"].pop("server"), "its context is incomplete"),
        (
            lambda config: config["clusters"][0]["cluster"].update(server="here"),
            "not the address of a server",
        ),
        (lambda config: config["users"][0]["user"].update(token="a\nb"), "line break"),
    ],
)
def test_a_kubeconfig_that_names_no_server_is_an_error(tmp_path, change, error):
    path = tmp_path / "config"
    kubeconfig(path, "http://127.0.0.1:1")
    change(config := json.loads(path.read_text()))
    path.write_text(json.dumps(config))
    with pytest.raises(InputError, match=error):
        uvloop.run(load_credentials(str(path), None))


def test_the_queue_merges_additions_and_puts_retries_behind_fresh_work():
    handled = []

    async def permit():
        return None

    async def handle(item):
        handled.append(item)
        if handled == ["failing"]:
            raise ApiError(500, "injected")
        if item == "slow" and handled.count(item) == 1:
            # Long enough for the retry to fall due.
            await asyncio.sleep(0.2)
            for each in ("fresh", "slow", "fresh"):
                queue.add(each)

    async def main():
        for item in ("failing", "slow", "slow"):
            queue.add(item)
        working = asyncio.create_task(queue.run())
        while len(queue):
            await asyncio.sleep(0.01)
        working.cancel()

    queue = WorkQueue("tests", handle, permit, workers=1)
    uvloop.run(main())
    assert handled == ["failing", "slow", "fresh", "slow", "failing"]
