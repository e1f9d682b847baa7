"""The whole of plica on a generated cohort, with no download."""

import csv
import json
import socket
import tempfile
from pathlib import Path

import httpx

from plica import synthetic
from plica.cluster.connect import connected
from plica.errors import InputError, suggest
from plica.runs.bundle import Bundle
from plica.runs.folder import RunFolder
from plica.storage import Location, cache_home
from plica.workflows.closing import print_closing_table
from plica.workflows.progress import say
from plica.workflows.sweep import sweep

STUDIES = Path(synthetic.__file__).parent / "studies"


def run_demo(name: str, out: Location) -> None:
    if name not in synthetic.COHORTS:
        raise InputError(f"there is no demo {name!r}. {suggest(name, synthetic.COHORTS)}")
    study, run = STUDIES / f"{name}.yaml", RunFolder(out)
    manifest = synthetic.generate(name, cache_home() / "demo" / name)
    say(f"Generated cohort: {manifest}\nStudy: {study}")
    with connected(private=True):
        print_closing_table(sweep(study, out=out, data=manifest), run)
        say("Serving the winner.")
        _ask_over_http(Bundle(run.bundle_path()), manifest)
    say(f"To try it in a browser: plica serve {run.bundle_path()}")


def _ask_over_http(bundle: Bundle, manifest: Path) -> None:
    from plica.serving.deploy import LOOPBACK, deploy, take_down
    from plica.serving.options import Options

    with manifest.open(encoding="utf-8") as file:
        row = next(csv.DictReader(file))
    files, fields = {}, {}
    for name, spec in bundle.read().settings.inputs.items():
        if spec.is_file:
            files[name] = (manifest.parent / row[spec.column]).read_bytes()
        else:
            fields[name] = row[spec.column]
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="plica-") as store:
        (url,) = deploy([bundle.path], port=port, options=Options(store=store))
        try:
            answer = httpx.post(
                f"{url}/predict", files=files, data=fields, timeout=60, trust_env=False
            )
        finally:
            take_down([url])
    print(f"POST {url}/predict  {row['path']}")
    print(json.dumps(answer.raise_for_status().json(), ensure_ascii=False))
