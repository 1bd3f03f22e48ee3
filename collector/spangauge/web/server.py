"""Serves an ASGI application from a thread."""

import asyncio
import ipaddress
import socket
import ssl
import threading
from concurrent.futures import Future

import uvicorn
from starlette.types import ASGIApp

from spangauge.access.tls import ServerTls
from spangauge.base.errors import UserError

SHUTDOWN_GRACE_S = 5


class _QuietServer(uvicorn.Server):
    """Waits to be stopped, where uvicorn would wake ten times a second to look."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping: Future[None] = Future()

    async def main_loop(self) -> None:
        stopping = asyncio.wrap_future(self.stopping)
        while not stopping.done():
            await self.on_tick(0)  # renews the Date header
            await asyncio.wait([stopping], timeout=1)


class HttpServer:
    """It holds its port from construction, and answers between `start` and `stop`."""

    def __init__(self, host: str, port: int, flag: str, tls: ServerTls | None = None) -> None:
        self._tls = tls
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family, backlog=1024)
        except OSError as error:
            cause = (error.strerror or str(error)).partition(" (while")[0]
            raise UserError(
                f"Cannot listen on {host}:{port}: {cause}. Choose another with --host or {flag}."
            ) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = self._socket.getsockname()[1]
        self._running: tuple[_QuietServer, threading.Thread] | None = None

    @property
    def url(self) -> str:
        """Where a browser finds it. A server on every interface goes by the machine's name."""
        address = ipaddress.ip_address(self._socket.getsockname()[0])
        if address.is_unspecified:
            host = socket.gethostname()
        else:
            host = f"[{address}]" if address.version == 6 else str(address)
        return f"{'https' if self._tls else 'http'}://{host}:{self.port}"

    def start(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="error",
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            # Longer than exporters and Prometheus wait between requests, so that they keep their connection.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=SHUTDOWN_GRACE_S,
        )
        if tls := self._tls:
            config.ssl_certfile, config.ssl_keyfile = tls.cert_file, tls.key_file
            if tls.client_ca_file:
                config.ssl_ca_certs, config.ssl_cert_reqs = str(tls.client_ca_file), ssl.CERT_REQUIRED
        server = _QuietServer(config)
        thread = threading.Thread(target=server.run, args=([self._socket],), name="http", daemon=True)
        thread.start()
        self._running = server, thread

    def stop(self) -> None:
        if self._running:
            server, thread = self._running
            self._running = None
            server.stopping.set_result(None)
            thread.join()
        self._socket.close()
