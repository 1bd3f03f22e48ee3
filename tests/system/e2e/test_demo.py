"""`spangauge demo` as a user meets it: installed elsewhere, piped, and interrupted."""

import os
import re
import signal
import socket
import subprocess
import sys

import httpx
import psutil
import pytest

from tests.support.programs import require_program
from tests.support.shared import CHECKOUT


def users_shell(tmp_path):
    """Variables that would each break the demo if it obeyed them."""
    (tmp_path / "tmp").mkdir()
    return os.environ | {
        "TMPDIR": str(tmp_path / "tmp"),
        "OTEL_SDK_DISABLED": "true",
        "OTEL_TRACES_SAMPLER": "always_off",
        "SPANGAUGE_CONFIG": str(tmp_path / "absent.yaml"),
        "SPANGAUGE_WEB_PORT": "none",
    }


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=500, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.slow
def test_a_taken_port_is_no_obstacle_and_ctrl_c_leaves_nothing_behind(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        subprocess.Popen(
            [
                sys.executable,
                "-m",
                "spangauge",
                "demo",
                "--keep-running",
                f"--web-port={taken.getsockname()[1]}",
            ],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            cwd=tmp_path,
            env=users_shell(tmp_path),
        ) as demo,
    ):
        try:
            assert "uses a free one" in demo.stdout.readline()
            assert any("passing:" in line for line in demo.stdout), demo.stderr.read()
            (agent,) = psutil.Process(demo.pid).children()
            demo.send_signal(signal.SIGINT)
            output, errors = demo.communicate(timeout=60)
        finally:
            demo.kill()
    assert (demo.returncode, errors) == (0, "")
    assert "Stopped." in output
    assert not agent.is_running()
    assert list(tmp_path.rglob("*")) == [tmp_path / "tmp"]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_when_installed_outside_the_checkout(tmp_path, source):
    uv = require_program("uv")
    if source == "wheel":
        run(uv, "build", "--out-dir", tmp_path / "dist", CHECKOUT)
        (package,) = (tmp_path / "dist").glob("*.whl")
    else:
        require_program("git")
        if not (CHECKOUT / ".git").exists():
            pytest.skip("this is not a git checkout")
        package = f"git+{CHECKOUT.as_uri()}"
    venv = tmp_path / "venv"
    run(uv, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    run(uv, "pip", "install", "--python", venv, package, cwd=tmp_path)

    demo = run(venv / "bin" / "spangauge", "demo", cwd=tmp_path, env=users_shell(tmp_path))

    assert demo.stderr == ""
    assert "scripted" in demo.stdout
    assert "\x1b" not in demo.stdout
    shares = re.search("tool_trajectory" + r" +(\d+)% of \d+" * 3, demo.stdout).groups()
    healthy, broken, fixed = map(int, shares)
    assert broken <= 50 and min(healthy, fixed) >= 80
    assert re.findall(r"(PASS|FAIL) tool_trajectory", demo.stdout) == ["FAIL", "PASS"]
    assert re.search(r"resolved\. http://127\.0\.0\.1:\d+/incidents/\w+", demo.stdout)
    assert re.search(r"tool_trajectory fell from [\d.]+ to [\d.]+\s+Cause +version 2\s", demo.stdout)
    assert list((tmp_path / "tmp").iterdir()) == []


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_keep_running_prints_the_address_of_an_open_incident(tmp_path):
    command = [sys.executable, "-m", "spangauge", "demo", "--keep-running", "--web-port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=users_shell(tmp_path)) as demo:
        try:
            page = next(line for line in demo.stdout if line.startswith("Open incident")).split()[-1]
            incident = httpx.get(page.replace("/incidents/", "/api/v1/incidents/"), trust_env=False).json()
        finally:
            demo.send_signal(signal.SIGINT)
            demo.communicate(timeout=60)
    assert incident["resolved_at"] is None
    assert (incident["causes"][0]["dimension"], incident["causes"][0]["value"]) == ("version", "2")
