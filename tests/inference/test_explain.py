import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn
from upath import UPath

import plica
from making import tiny_bundle
from plica.cli import main
from plica.inference.cases import CaseReader
from plica.inference.explain import explain
from plica.inference.predictor import Predictor
from plica.models.build import build_encoder
from plica.models.defaults import complete
from plica.models.encoder import Encoder
from plica.models.network import Network
from plica.models.readout import Readout
from plica.models.table import BUILT_IN
from plica.stats.calibration import Calibration
from plica.stats.decoder import Decoder
from plica.study.settings import Settings
from plica.synthetic import generate

TINY = [(kind, name) for kind, rows in BUILT_IN.items() for name in rows if name.endswith("_tiny")]
REPORT = "Left fold <b>is</b> rigid. 声带固定"


class Untrained(Predictor):
    """A predictor with random weights, heads included, that needs no bundle."""

    identity = None

    def __init__(self, inputs, encoder=None):
        torch.manual_seed(0)
        inputs = {name: {"column": name, **spec} for name, spec in inputs.items()}
        settings = complete(Settings(inputs=inputs, weights={"t": 1}), UPath("study.yaml"))
        self.reader, self.device = CaseReader(settings), torch.device("cpu")
        encoders = [encoder or build_encoder(settings.inputs[name]) for name in settings.encoded]
        self.network = SimpleNamespace(encoders=encoders)
        batches = self.inputs(self.reader.made_up(1), slice(None))
        shapes = [own(*batch).shape[1:] for own, batch in zip(encoders, batches, strict=True)]
        readout = Readout(shapes, settings.model, {"t": 2})
        readout.heads[0][-1].reset_parameters()
        self.network = self._forward = Network(encoders, readout).eval().requires_grad_(False)
        decoder = Decoder(calibrations={"t": Calibration(temperature=1, bias=[0, 0])})
        self.record = SimpleNamespace(classes={"t": ["no", "yes"]}, decoder=decoder)

    def weigh(self, weights):
        self.network.readout.heads[0][-1].weight[:] = torch.tensor(weights)
        self.network.readout.heads[0][-1].bias[:] = 0
        return self


class Colours(Encoder):
    """Each colour's mean over the picture."""

    def __init__(self):
        super().__init__()
        self.pool = nn.AvgPool2d(8)

    def trunk(self, pictures):
        return self.pool(pictures).mean((2, 3))

    def heat_layer(self):
        return self.pool


class Counts(Encoder):
    """How often a report says `rigid`, and `left`."""

    def prepare(self, reports):
        return (torch.tensor([[r.count("rigid"), r.count("Left")] for r in reports]).float(),)

    def trunk(self, counts):
        return counts


def opened(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def as_png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    return file.getvalue()


@pytest.mark.parametrize(("kind", "backbone"), TINY)
def test_every_backbone_is_explained(kind, backbone):
    inputs = {"x": {"kind": kind, "backbone": backbone}}
    if kind == "audio":
        inputs["x"]["window"] = 0.8
    if kind == "image":
        inputs["x"]["size"] = [32, 48]
    if joined := BUILT_IN[kind][backbone].joined_by:
        inputs["y"] = {"kind": joined, "joins": "x"}
    predictor = Untrained(inputs)
    case = predictor.reader.made_up(1)
    explanation = explain(predictor, case)
    assert explanation.answer == predictor.answers([case])[0]
    assert len(explanation.maps) == (kind != "text")
    assert len(explanation.reports) == ("text" in (kind, joined))
    for heat in explanation.maps:
        assert heat.grid.ndim == (3 if kind == "video" else 2)
        assert heat.grid.sum() == pytest.approx(1)
        assert heat.grid.min() >= 0
        assert kind != "image" or heat.grid.shape[0] < heat.grid.shape[1]
    for report in explanation.reports:
        assert "".join(text for text, _ in report.words) == case.pieces[report.input][0]
        assert any(weight for _, weight in report.words)


@pytest.mark.parametrize(("red", "label", "place"), [(3, "yes", (0, 3)), (1, "no", (2, 0))])
def test_the_map_points_at_the_evidence_for_the_label_given(red, label, place):
    predictor = Untrained({"x": {"kind": "image", "size": 32}}, Colours()).weigh([red, 0, -2])
    pixels = np.zeros((32, 32, 3), np.uint8)
    pixels[:8, 24:, 0] = pixels[16:24, :8, 2] = 255
    explanation = explain(predictor, predictor.reader.read({"x": as_png(pixels)}))
    (heat,) = explanation.maps
    assert explanation.label == label
    assert heat.grid[place] > 0.5
    assert heat.sides["picture_right" if label == "yes" else "picture_left"] > 0.7
    drawn = np.asarray(opened(explanation.as_json()["explanation"]["maps"][0]["picture"]))
    brightest = np.unravel_index(drawn[:, 384:, 1].argmax(), (384, 384))
    assert tuple(np.array(brightest) // 96) == place


def test_a_steady_voice_has_a_map_when_any_change_counts_against_its_label():
    predictor = Untrained({"x": {"kind": "audio", "backbone": "wav2vec2_tiny", "window": 0.5}})
    predictor.weigh([0] * 32 + [1] * 32).network.readout.heads[0][-1].bias[:] = -100
    explanation = explain(predictor, predictor.reader.made_up(1))
    assert explanation.label == "no"
    assert explanation.maps[0].grid.sum() == pytest.approx(1)


def test_words_weigh_the_log_odds_that_they_add():
    predictor = Untrained({"x": {"kind": "text"}}, Counts()).weigh([2, -0.5])
    (report,) = explain(predictor, predictor.reader.read({"x": REPORT})).reports
    assert {text: weight for text, weight in report.words if weight} == {"rigid": 2, "Left": -0.5}
    assert "".join(text for text, _ in report.words) == REPORT
    assert ("固", 0) in report.words


def test_a_clip_has_a_sheet_of_sixteen_frames_and_an_animation():
    predictor = Untrained({"x": {"kind": "video", "backbone": "cnn_tiny", "frames": 20}})
    (heat,) = explain(predictor, predictor.reader.made_up(1)).as_json()["explanation"]["maps"]
    assert opened(heat["picture"]).size == (4 * 224, 4 * 224)
    assert opened(heat["animation"]).n_frames == 20


def test_each_window_of_a_voice_has_a_spectrogram():
    predictor = Untrained({"x": {"kind": "audio", "backbone": "mn_tiny", "window": 1}})
    maps = explain(predictor, predictor.reader.made_up(2)).as_json()["explanation"]["maps"]
    assert [(heat["example"], opened(heat["picture"]).format) for heat in maps] == [
        (0, "PNG"),
        (1, "PNG"),
    ]


def test_a_backbone_without_places_says_so():
    predictor = Untrained({"x": {"kind": "audio", "backbone": "acoustic"}})
    explanation = explain(predictor, predictor.reader.made_up(1))
    assert (explanation.maps, explanation.unexplained) == ([], ["x"])


def test_threads_do_not_disturb_each_other():
    predictor = Untrained({"x": {"kind": "image", "backbone": "cnn_tiny"}})
    cases = [predictor.reader.made_up(count) for count in (1, 2, 3)] * 8

    @torch.inference_mode()
    def grid(case):
        return explain(predictor, case).maps[0].grid

    with ThreadPoolExecutor(4) as pool:
        assert np.allclose(list(pool.map(grid, cases)), list(map(grid, cases)), atol=1e-6)
    assert not predictor.network.encoders[0].heat_layer()._forward_hooks


@pytest.fixture(scope="module")
def carcinoma(tmp_path_factory, cohorts):
    manifest = cohorts("carcinoma", 8)
    return tiny_bundle(tmp_path_factory.mktemp("run"), manifest, "carcinoma"), manifest


def run(capsys, *arguments):
    capsys.readouterr()
    with pytest.raises(SystemExit) as stop:
        main(["explain", *map(str, arguments)])
    printed = capsys.readouterr()
    return stop.value.code, [json.loads(line) for line in printed.out.splitlines()], printed.err


@pytest.mark.slow
def test_the_command_writes_pictures_and_a_page(tmp_path, capsys, carcinoma):
    bundle, manifest = carcinoma
    frames = [f"--input=frame={manifest.parent}/media/s001_{n}.jpg" for n in (0, 1)]
    code, (case,), _ = run(capsys, bundle, *frames, f"--input=report={REPORT}", "--out", tmp_path)
    assert code == 0
    assert json.loads((tmp_path / "explanations.json").read_text()) == [case]
    names = [heat["picture"] for heat in case["explanation"]["maps"]]
    assert [Image.open(tmp_path / name).size for name in names] == [(768, 384)] * 2
    assert len(case["explanation"]["reports"]) == 1
    page = (tmp_path / "explanations.html").read_text()
    assert ">rigid</span>" in page
    assert "&lt;" in page
    assert page.count("<b>") == 1  # the label's

    code, (case,), _ = run(capsys, bundle, "missing.jpg", "--out", tmp_path)
    assert (code, "missing.jpg" in case["error"]) == (2, True)
    code, _, error = run(capsys, bundle, *frames, "--task", "diagnose", "--out", tmp_path)
    assert (code, "Did you mean 'diagnosis'" in error) == (2, True)


@pytest.mark.slow
def test_mean_maps_average_the_cases_of_each_label(tmp_path, capsys, carcinoma):
    bundle, manifest = carcinoma
    code, (result,), _ = run(capsys, bundle, "--data", manifest, "--out", tmp_path)
    predictor, lefts = plica.load(bundle), {}
    for row in pd.read_csv(manifest).itertuples():
        case = predictor.reader.read({"frame": manifest.parent / row.path, "report": row.report})
        one = explain(predictor, case, words=False)
        lefts.setdefault(one.label, []).append(one.maps[0].sides["picture_left"])
    assert code == 0
    assert {m["label"]: m["cases"] for m in result["means"]} == {k: len(lefts[k]) for k in lefts}
    for mean in result["means"]:
        expected = np.mean(lefts[mean["label"]])
        assert mean["sides"]["picture_left"] == pytest.approx(expected, abs=1e-3)
        assert Image.open(tmp_path / mean["picture"]).size == (768, 384)


def folds_and_glottis(clip):
    """From the first pale pixel of each line to the last: only the folds are pale."""
    red, green = clip[..., 0].astype(float), clip[..., 1]
    pale = (green > 0.72 * red) & (red > 110)
    return (pale.cumsum(-1) > 0) & (pale[..., ::-1].cumsum(-1) > 0)[..., ::-1]


@pytest.mark.slow
def test_training_moves_the_weight_onto_the_folds(tmp_path, cohorts):
    clip = {"inputs.clip.size": 48, "inputs.clip.jitter": False}
    training = {"training.epochs": 20, "training.batch_size": 16, "training.augment": False}
    manifest = cohorts("paralysis", 72)
    predictor = plica.load(tiny_bundle(tmp_path, manifest, "paralysis", clip | training))
    unseen = generate("paralysis", tmp_path / "unseen", subjects=18, seed=5).parent
    cases = [predictor.reader.read({"clip": file}) for file in sorted(unseen.glob("*/*_0.mp4"))]

    def weight_on_folds():
        maps = [explain(predictor, c, task).maps[0] for c in cases for task in ("presence", "side")]
        return np.mean(
            [m.resized(m.piece.shape[:3])[folds_and_glottis(m.piece)].sum() for m in maps]
        )

    trained, untrained = weight_on_folds(), []
    for seed in range(5):
        torch.manual_seed(seed)
        for layer in predictor.network.modules():  # heads too, which would otherwise start at zero
            if hasattr(layer, "reset_parameters"):
                layer.reset_parameters()
        untrained.append(weight_on_folds())
    print(f"trained {trained:.2f}, untrained {np.round(untrained, 2)}")
    assert trained > 1.5 * np.mean(untrained)
    assert trained > max(untrained)
