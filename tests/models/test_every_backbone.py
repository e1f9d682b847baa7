"""A new row with a `_tiny` twin is tested here without a line more."""

import numpy as np
import pytest
import torch

from making import prepared_study
from plica.data.cache import Cache
from plica.inference.predictor import load
from plica.inference.table import predict_cells
from plica.models.table import BUILT_IN
from plica.runs.bundle import Bundle, BundleRecord
from plica.runs.bundled_network import save_network
from plica.stats.decoder import Decoder
from plica.training.learner import Learner

COHORTS = {"image": "carcinoma", "text": "carcinoma", "video": "paralysis", "audio": "dysphagia"}
ROWS = [(kind, name) for kind, rows in BUILT_IN.items() for name in rows if name.endswith("_tiny")]
ROWS += [("image", "compact_cnn")]


@pytest.mark.slow
@pytest.mark.parametrize("adapt", ["frozen", "lora", "full"])
@pytest.mark.parametrize(("kind", "backbone"), ROWS)
def test_it_trains_and_its_bundle_predicts_as_training_did(
    tmp_path, cohorts, kind, backbone, adapt
):
    column = "report" if kind == "text" else "path"
    inputs = {"x": {"kind": kind, "column": column, "backbone": backbone, "adapt": adapt}}
    if backbone in BUILT_IN[kind] and BUILT_IN[kind][backbone].joined_by:
        inputs["report"] = {"kind": "text", "column": "report", "joins": "x"}
    overrides = {"inputs": inputs, "training.epochs": 1, "training.batch_size": 4}
    name = COHORTS[kind]
    prepared, settings = prepared_study(tmp_path, cohorts(name, 8), name, overrides)
    cohort = prepared.cohort

    learner, rows = Learner(cohort, settings, Cache("test")), np.arange(len(cohort.rows))
    untrained = learner.new_network(learner.feed.examples(rows), 0).encoders.state_dict()
    network, _ = learner.train(rows, 0)
    trained = network.encoders.state_dict()
    learned = [key for key in trained if not torch.equal(trained[key], untrained[key])]
    assert bool(learned) == (adapt != "frozen")
    expected = learner.predict(network, rows)

    record = BundleRecord(
        name=name,
        origin="",
        settings=settings,
        classes=cohort.classes,
        label_columns={},
        data=prepared.loaded.study.data,
        feature_shapes=learner.shapes,
        decoder=Decoder(calibrations={}),
        synthetic=True,
    )
    bundle = Bundle(tmp_path / "bundle")
    bundle.write(record, lambda folder: save_network(learner.standalone(network), settings, folder))
    assert {file.suffix for file in bundle.path.rglob("*.*")} <= {".json", ".safetensors", ".txt"}
    for task, served in predict_cells(load(bundle.path), cohort.cells).items():
        assert np.ptp(served, axis=0).max() > 0
        np.testing.assert_allclose(served, expected[task], atol=1e-4)
