"""What long-running programs have in common: `/metrics`, `/healthz`, and the signals that end them."""

import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from kubeallot.api.errors import InputError
from kubeallot.client.rest.failures import log

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def stop_signals() -> list[signal.Signals]:
    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *(() if is_under_nohup else (signal.SIGHUP,))]


@asynccontextmanager
async def serving(
    collector: Collector, health_problem: Callable[[], str], host: str, port: int
) -> AsyncIterator[None]:
    """Serve for the length of the block, and log the address. Port 0 is any free one."""
    registry = CollectorRegistry()
    registry.register(collector)
    ProcessCollector(registry=registry)

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.path == "/metrics":
            return web.Response(body=generate_latest(registry), headers={"Content-Type": _TEXT_FORMAT})
        if request.path == "/healthz":
            problem = health_problem()
            return web.Response(status=503 if problem else 200, text=problem or "ok")
        return web.Response(status=404, text="There are /metrics and /healthz.")

    runner = web.ServerRunner(web.Server(answer, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot listen on {host} port {port}: {error}", subject="--listen") from None
        address = f"{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
        log.info("Serving http://%s/metrics and /healthz.", address)
        yield
    finally:
        await runner.cleanup()
