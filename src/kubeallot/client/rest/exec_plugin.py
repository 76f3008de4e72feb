"""Runs a kubeconfig's exec plugin, which prints a token or a client certificate."""

import asyncio
import base64
import os
import sys
from contextlib import suppress
from typing import Any

import msgspec

from kubeallot.api.errors import InputError
from kubeallot.client.rest.kubeconfig import ClusterEntry, ExecPlugin

_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_MODES = ("Never", "IfAvailable", "Always")
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
# Long enough for a person to log in through a browser.
_SECONDS = 300


class Issued(msgspec.Struct, frozen=True, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: str | None = None


class _ExecCredential(msgspec.Struct, frozen=True, rename="camel"):
    api_version: str = ""
    status: Issued = Issued()


async def run_exec_plugin(plugin: ExecPlugin, cluster: ClusterEntry, authority: bytes) -> Issued:
    """`authority` holds the certificates that the cluster is checked against."""
    if plugin.api_version not in _VERSIONS:
        raise InputError(f"must be {' or '.join(_VERSIONS)}", field="exec.apiVersion")
    spec: dict[str, Any] = {"interactive": _is_interactive(plugin)}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster, authority)
    request = msgspec.json.encode({"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec})
    variables = {each.name: each.value for each in plugin.env} | {"KUBERNETES_EXEC_INFO": request.decode()}
    output = await _output_of(plugin, variables, spec["interactive"])
    try:
        answer = msgspec.json.decode(output, type=_ExecCredential)
    except msgspec.DecodeError as error:
        raise _failure(plugin, f"printed no ExecCredential: {error}") from None
    issued = answer.status
    if answer.api_version != plugin.api_version:
        raise _failure(plugin, f'answered as "{answer.api_version:.60}", and not as {plugin.api_version}')
    if bool(issued.client_certificate_data) != bool(issued.client_key_data):
        raise _failure(plugin, "gave only one of a certificate and its key")
    if not (issued.token or issued.client_certificate_data):
        raise _failure(plugin, "gave neither a token nor a certificate")
    return issued


def _is_interactive(plugin: ExecPlugin) -> bool:
    if plugin.interactive_mode not in _MODES:
        raise InputError(f"must be one of {', '.join(_MODES)}", field="exec.interactiveMode")
    has_terminal = sys.stdin is not None and sys.stdin.isatty()
    if plugin.interactive_mode == "Always" and not has_terminal:
        raise _failure(plugin, "needs a terminal, and standard input is not one")
    return has_terminal and plugin.interactive_mode != "Never"


def _cluster_info(cluster: ClusterEntry, authority: bytes) -> dict[str, Any]:
    stated = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _CLUSTER_EXTENSION), None)
    return {key: value for key, value in stated.items() if value} | {"config": config}


async def _output_of(plugin: ExecPlugin, variables: dict[str, str], is_interactive: bool) -> bytes:
    """What the plugin writes to standard error, such as a link to log in at, goes to ours."""
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env={**os.environ, **variables},
            stdin=None if is_interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except (OSError, ValueError) as error:
        raise _failure(plugin, f"cannot be run: {error}", plugin.install_hint.strip()) from None
    try:
        async with asyncio.timeout(_SECONDS):
            output, _ = await process.communicate()
    except TimeoutError:
        raise _failure(plugin, f"gave no answer in {_SECONDS} seconds") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
    if process.returncode:
        raise _failure(plugin, f"exited with status {process.returncode}")
    return output


def _failure(plugin: ExecPlugin, what: str, hint: str = "") -> InputError:
    return InputError(f"the exec plugin {plugin.command} {what}", hint=hint)
