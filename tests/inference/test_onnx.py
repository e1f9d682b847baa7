import io
import json
import wave

import numpy as np
import pytest
import torch

import plica
from making import tiny_bundle
from plica.cli import main
from plica.inference import onnx_backend
from plica.inference.onnx_backend import open_session
from plica.inference.phone import Windows
from plica.kinds.audio import Audio
from plica.kinds.kind import Recording
from plica.media import read_audio, read_image
from plica.study.inputs import AudioInput
from recordings import tone

LORA = {"inputs.frame.backbone": "vit_tiny", "inputs.frame.adapt": "lora"}


@pytest.fixture(scope="module")
def bundle(cohorts, tmp_path_factory):
    return tiny_bundle(tmp_path_factory.mktemp("stills"), cohorts("sulcus"))


@pytest.fixture(autouse=True)
def nothing_exported(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_backend, "cache_home", lambda: tmp_path)


def recordings(cohorts, name):
    return sorted(cohorts(name).parent.glob("media/*"))


def risks(answer):
    [task] = answer["tasks"].values()
    return list(task["probabilities"].values())


def export(bundle, folder):
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(bundle), "--out", str(folder)])
    return json.loads((folder / "export.json").read_text())


def test_onnx_gives_torchs_answers_and_is_exported_once(bundle, cohorts, monkeypatch):
    stills, eager = recordings(cohorts, "sulcus")[:5], plica.load(bundle)
    plica.load(bundle).accelerate()
    monkeypatch.delattr(torch.onnx, "export")
    fast = plica.load(bundle)
    fast.accelerate()
    fast.network.forward = None

    assert (eager.backend, fast.backend) == ("torch", "onnxruntime")
    assert risks(fast.predict(stills)) == pytest.approx(risks(eager.predict(stills)), abs=1e-5)


def test_exporting_leaves_the_network_in_evaluation_mode(bundle):
    predictor = plica.load(bundle)
    predictor.accelerate()
    assert not any(module.training for module in predictor.network.modules())


def test_an_export_that_disagrees_is_not_used(bundle):
    plica.load(bundle).accelerate()
    other = plica.load(bundle)
    other.network.readout.heads[0][-1].bias += 0.01
    other.accelerate()
    assert other.backend == "torch"


def test_a_damaged_export_is_not_used(bundle, tmp_path):
    plica.load(bundle).accelerate()
    next(tmp_path.glob("onnx/*.onnx")).write_bytes(b"damaged")
    (again := plica.load(bundle)).accelerate()
    assert again.backend == "torch"


@pytest.mark.slow
def test_the_exported_file_answers_a_case(cohorts, tmp_path):
    bundle = tiny_bundle(tmp_path, cohorts("sulcus"), overrides=LORA)
    description, paths = export(bundle, tmp_path / "out"), recordings(cohorts, "sulcus")[:4]
    stills = np.stack([read_image(path, size=(32, 32)) for path in paths])
    content = (tmp_path / "out" / "model.onnx").read_bytes()
    [given] = open_session(content, 1).run(
        None, {"frame": stills.transpose(0, 3, 1, 2).astype(np.float32) / 255}
    )
    assert given == pytest.approx(risks(plica.load(bundle).predict(paths)), abs=1e-5)
    assert description["files"]["model.onnx"]["inputs"] == {"frame": [None, 3, 32, 32]}
    assert b"site-packages" not in content


@pytest.mark.slow
def test_the_phone_model_answers_a_waveform(cohorts, tmp_path):
    bundle = tiny_bundle(tmp_path, cohorts("dysphagia"), "dysphagia", {"training.epochs": 6})
    export(bundle, tmp_path / "out")
    phone, predictor = (
        open_session((tmp_path / "out/phone.onnx").read_bytes(), 1),
        plica.load(bundle),
    )
    paths = recordings(cohorts, "dysphagia")[:12]
    expected = np.array([risks(predictor.predict(path)) for path in paths])
    given = [phone.run(None, {"waveform": read_audio(path, 16000)})[0] for path in paths]
    assert np.ptp(expected[:, 0]) > 0.05
    assert np.array(given) == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("trim", [True, False])
@pytest.mark.parametrize(
    ("before", "seconds", "after"), [(0, 0.1, 0), (0.3, 0.5, 0.2), (0.5, 2.71, 0), (0, 40, 1)]
)
def test_the_phone_cuts_the_windows_that_training_cut(trim, before, seconds, after):
    spec = AudioInput(kind="audio", column="path", window=1, trim_silence=trim)
    sound = np.pad(tone(seconds), (round(before * 16000), round(after * 16000))) + 0.01
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes((sound * 2**15).astype("<i2").tobytes())
    windows = Windows(spec)(torch.from_numpy(read_audio(file, 16000)))
    expected = Audio(spec).decode(Recording(file), training=False)
    np.testing.assert_allclose(windows, expected, atol=1e-5)
