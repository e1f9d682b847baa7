import json

import numpy as np
import onnxruntime
import pytest
import torch

from plica.errors import StudyError
from plica.models.audio.mel import EfficientATMel
from plica.models.build import build_encoder
from plica.study.inputs import AudioInput


def voice(backbone, **settings):
    return AudioInput(kind="audio", column="path", backbone=backbone, **{"rate": 32000} | settings)


def golden(shared, name):
    return np.load(shared / "golden" / f"efficientat_{name}.npz")


def published_shapes(shared, name):
    return json.loads((shared / "golden" / f"efficientat_{name}_shapes.json").read_text())


@pytest.fixture(scope="module")
def mn10_state(shared):
    """The weights behind the reference outputs, in the published layout."""
    state = {}
    for number, (key, shape) in enumerate(published_shapes(shared, "mn10_as").items()):
        if key.endswith("num_batches_tracked"):
            state[key] = torch.tensor(0)
            continue
        values = np.random.RandomState(number).uniform(-1, 1, shape)
        if len(shape) > 1:
            values *= np.sqrt(6 / np.prod(shape[1:]))
        else:
            values = 0.1 * values + key.endswith(("weight", "running_var"))
        state[key] = torch.tensor(values, dtype=torch.float32)
    return state


@pytest.mark.parametrize(("settings", "file"), [("paper", "paper"), ("checkpoint", "default")])
def test_log_mel_matches_the_reference_even_under_autocast(shared, settings, file):
    reference = golden(shared, f"logmel_{file}")
    wave = torch.from_numpy(reference["waveform"])
    with torch.autocast("cpu", torch.bfloat16):
        mel = EfficientATMel(32000, settings, 128)(torch.stack([wave, 5 * wave.flip(0)]))
    np.testing.assert_allclose(mel[0], reference["logmel"], atol=2e-4, rtol=0)


def test_mn10_matches_the_reference(shared, mn10_state, tmp_path):
    torch.save(mn10_state, tmp_path / "mn10.pt")
    spec = voice("mn10_as", weights=str(tmp_path / "mn10.pt"), options={"mel": "paper"})
    encoder = build_encoder(spec)
    waves = torch.from_numpy(golden(shared, "logmel_paper")["waveform"])[None]
    embedding = encoder.features(*encoder.front(waves)).mean((2, 3))
    logits = encoder(waves) @ mn10_state["classifier.5.weight"].T + mn10_state["classifier.5.bias"]
    reference = golden(shared, "mn10_forward")
    np.testing.assert_allclose(embedding[0], reference["embedding"], atol=0.01, rtol=0)
    np.testing.assert_allclose(logits[0], reference["logits"], atol=0.01, rtol=0)


def test_a_checkpoint_that_lacks_a_tensor_is_refused(mn10_state, tmp_path):
    state = {key: tensor for key, tensor in mn10_state.items() if key != "classifier.2.bias"}
    torch.save(state, tmp_path / "mn10.pt")
    with pytest.raises(StudyError, match="1 missing"):
        build_encoder(voice("mn10_as", weights=str(tmp_path / "mn10.pt")))


def test_the_published_layout_of_mn30_loads(shared, tmp_path):
    shapes = published_shapes(shared, "mn30_as")
    state = {key: torch.tensor(0.5).expand(shape) for key, shape in shapes.items()}
    torch.save(state, tmp_path / "mn30.pt")
    encoder = build_encoder(voice("mn30_as", weights=str(tmp_path / "mn30.pt")))
    assert all((parameter == 0.5).all() for parameter in encoder.parameters())


@pytest.mark.parametrize(
    ("backbone", "count"), [("mn04_as", 714_274), ("mn3.0", 37_069_842), ("mn4.0", 65_738_778)]
)
def test_a_linear_head_completes_the_published_network(backbone, count):
    with torch.device("meta"):
        encoder = build_encoder(voice(backbone, pretrained=False))
    head = 2 * (encoder.classifier[0].out_features + 1)
    assert sum(p.numel() for p in encoder.parameters()) + head == count


def test_published_weights_need_their_rate():
    with pytest.raises(StudyError, match="32000 Hz"):
        build_encoder(voice("mn10_as", rate=16000))


@pytest.mark.slow
def test_the_front_end_exports():
    mel = EfficientATMel(32000, "paper", 128).eval()
    waves = 0.1 * torch.randn(3, 8000, generator=torch.Generator().manual_seed(0))
    program = torch.onnx.export(mel, (waves[:2],), dynamic_shapes=({0: "batch"},), verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    np.testing.assert_allclose(
        session.run(None, {"waves": waves.numpy()})[0], mel(waves), atol=2e-4
    )
