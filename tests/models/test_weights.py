"""Reading weights from files, URLs and folders, and refusing those that do not fit."""

import threading
from fractions import Fraction
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from plica.errors import StudyError
from plica.models.image.table import TINY_TRANSFORMER
from plica.models.weights import load_pretrained, load_strictly, read_state, weights_source
from plica.study.inputs import ImageInput

STATE = {"weight": torch.tensor([[1.0, 2.0]]), "bias": torch.tensor([3.0])}


def spec(backbone="any/model", **settings):
    return ImageInput(kind="image", column="c", backbone=backbone, **settings)


@pytest.fixture
def site(tmp_path):
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def test_files_folders_and_wrapped_checkpoints_read_alike(tmp_path):
    save_file(STATE, tmp_path / "model.safetensors")
    wrapped = {"state_dict": {f"module.{key}": STATE[key] for key in STATE}, "epoch": 3}
    torch.save(wrapped, tmp_path / "last.pth")
    for source in (tmp_path, tmp_path / "model.safetensors", tmp_path / "last.pth"):
        torch.testing.assert_close(read_state(str(source)), STATE)


def test_a_url_is_fetched_once_and_a_bad_answer_is_not_kept(site, tmp_path):
    with pytest.raises(StudyError, match=r"Cannot fetch .*404"):
        read_state(f"{site}/net.pt")
    (tmp_path / "net.pt").write_text("<html>Please sign in</html>")
    with pytest.raises(StudyError, match="damaged"):
        read_state(f"{site}/net.pt")
    torch.save(STATE, tmp_path / "net.pt")
    read_state(f"{site}/net.pt")
    (tmp_path / "net.pt").unlink()
    torch.testing.assert_close(read_state(f"{site}/net.pt"), STATE)


def test_unreadable_files_are_refused(tmp_path):
    torch.save({"state_dict": STATE, "object": Fraction(1, 3)}, tmp_path / "object.pt")
    torch.save(STATE, tmp_path / "cut.pt")
    (tmp_path / "cut.pt").write_bytes((tmp_path / "cut.pt").read_bytes()[:-50])
    (tmp_path / "empty.safetensors").touch()
    for name in ("object.pt", "cut.pt", "empty.safetensors"):
        with pytest.raises(StudyError, match=f"{name}.*damaged or holds more than tensors"):
            read_state(str(tmp_path / name))
    with pytest.raises(StudyError, match="does not exist"):
        read_state(str(tmp_path / "absent.pt"))
    with pytest.raises(StudyError, match=r"Cannot load.*model folder"):
        read_state(str(tmp_path / "absent"))


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"weight": STATE["weight"]}, "1 missing, such as 'bias'"),
        (STATE | {"bias": torch.ones(2)}, "1 misshapen, such as 'bias'"),
        (STATE | {"gain": torch.ones(1)}, "1 surplus, such as 'gain'"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(state, message):
    with pytest.raises(StudyError, match=message):
        load_strictly(nn.Linear(2, 1), state, "net.pt")


def test_which_weights_a_study_gets(tmp_path):
    assert weights_source(spec(), None, "usual.pt") == "usual.pt"
    assert weights_source(spec(weights="own.pt"), None, "usual.pt") == "own.pt"
    assert weights_source(spec(weights="own.pt"), tmp_path, "usual.pt") is None
    assert weights_source(spec(weights="own.pt", pretrained=False), None, "usual.pt") is None
    assert weights_source(spec("cnn_tiny", weights="own.pt", pretrained=False), None) == "own.pt"
    with pytest.raises(StudyError, match="no published weights"):
        weights_source(spec("cnn_tiny"), None)


def test_transformers_models_load_whole_quietly_and_in_float32(tmp_path, capfd):
    from transformers import AutoModel, ViTConfig, ViTForImageClassification

    saved = ViTForImageClassification(ViTConfig(**TINY_TRANSFORMER)).to(torch.bfloat16)
    saved.save_pretrained(tmp_path)
    token = saved.vit.embeddings.cls_token.float()
    load = partial(load_pretrained, AutoModel, str(tmp_path), add_pooling_layer=False)
    capfd.readouterr()

    torch.testing.assert_close(load(spec(), None).embeddings.cls_token, token)
    with pytest.raises(StudyError, match=r"2 missing, such as 'pooler\.dense\.bias'"):
        load(spec(), None, add_pooling_layer=True)
    assert capfd.readouterr() == ("", "")

    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(StudyError, match="Cannot load"):
        load(spec(), None)
    for random in (load(spec(pretrained=False), None), load(spec(), tmp_path)):
        assert random.dtype == torch.float32 and not random.embeddings.cls_token.equal(token)
