"""`spangauge demo`."""

import os
import signal
import socket
import tempfile
from pathlib import Path
from typing import Annotated

import typer

USUAL_WEB_PORT = 9464


def demo(
    keep_running: Annotated[
        bool, typer.Option("--keep-running", help="Stay up afterwards, until Ctrl-C.")
    ] = False,
    web_port: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=65535,
            help="The web port to try. If it is taken, a free one is used.",
            show_default=f"{USUAL_WEB_PORT} with --keep-running",
        ),
    ] = None,
) -> None:
    """Watch a real ADK agent go bad after a release, and its fix pass a gate. Needs no key."""
    from rich.console import Console

    # These describe the user's own set-up, and would send the demo's spans or data into it.
    for name in [name for name in os.environ if name.startswith(("OTEL_", "SPANGAUGE_", "ADK_"))]:
        del os.environ[name]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    console = Console(highlight=False)
    if web_port is None:  # a demo that stays up wants the port where deploy/prometheus looks
        web_port = USUAL_WEB_PORT if keep_running else 0
    if not _is_free(web_port):
        console.print(f"Port {web_port} is not available, so the demo uses a free one.")
        web_port = 0
    try:
        from spangauge.demo.story import play

        with tempfile.TemporaryDirectory(prefix="spangauge-demo-") as directory:
            play(Path(directory), console, web_port=web_port, keep_running=keep_running)
    except KeyboardInterrupt:
        console.print("\nStopped.")


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
