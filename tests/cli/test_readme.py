"""The README's commands for your own data, as they are written."""

import json
import os
import re
import shutil
import subprocess

import httpx
import pytest

from plica.synthetic import generate
from processes import BIN, ROOT, free_port

pytestmark = [pytest.mark.ray, pytest.mark.slow]


def test_from_a_table_to_an_endpoint(tmp_path):
    generate("sulcus", tmp_path, subjects=22)
    header, *rows = (tmp_path / "manifest.csv").read_text().splitlines()
    kept = [row for row in rows if ",healthy," in row or ",sulcus," in row][::3]
    (tmp_path / "manifest.csv").write_text("\n".join([header, *kept]))
    shutil.copy(next(tmp_path.rglob("*.jpg")), tmp_path / "frame.jpg")
    blocks = "".join((ROOT / "README.md").read_text().split("```")[1::2])
    *commands, serve = re.findall(r"^plica [^#\n]*", blocks, re.MULTILINE)
    path = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    shell = {"shell": True, "cwd": tmp_path, "env": os.environ | path, "text": True}

    printed = [subprocess.check_output(command, **shell) for command in commands]
    assert (tmp_path / "runs/first/report.html").exists()
    serve = f"exec {serve} --port {free_port()}"
    with subprocess.Popen(serve, stdout=subprocess.PIPE, **shell) as server:
        try:
            url, frame = server.stdout.readline().strip(), (tmp_path / "frame.jpg").read_bytes()
            served = httpx.post(f"{url}/predict", files={"frame": frame}, trust_env=False).json()
        finally:
            server.terminate()
    risks = (a["tasks"]["diagnosis"]["probabilities"] for a in (served, json.loads(printed[-1])))
    assert next(risks) == pytest.approx(next(risks), abs=1e-4)
