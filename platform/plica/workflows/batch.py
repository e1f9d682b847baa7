"""Predict a large manifest on the cluster."""

import json

from plica.cluster import nodes
from plica.cluster.connect import connected
from plica.cluster.predict import answer_on_cluster
from plica.errors import InputError
from plica.models.own import require_trust
from plica.runs.bundle import RECORD, Bundle
from plica.storage import Location, locate, refuse_job_folder, write_atomically
from plica.workflows.requests import manifest_requests


def predict_on_cluster(
    bundle: Location, manifest: Location, out: Location, encoding: str = "utf-8"
) -> tuple[int, int]:
    """Write what `plica predict --data` would print. Gives the cases, and how many failed."""
    model, out = Bundle(bundle), locate(out)
    refuse_job_folder(out)
    if out.exists():
        raise InputError(f"--out {out} already exists. Name a new file.")
    record = model.read()
    require_trust(spec.backbone for spec in record.settings.inputs.values())
    requests = manifest_requests(record, manifest, encoding)
    with connected():
        if nodes.has_several_machines():
            nodes.check_visible([str(model.path / RECORD), str(locate(manifest))])
        lines = answer_on_cluster(str(model.path), requests)
    write_atomically(out, "".join(f"{line}\n" for line in lines).encode())
    return len(lines), sum("error" in json.loads(line) for line in lines)
