"""Tiny checkpoints, saved by the classes that the published ones were saved by."""

import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from torch.nn.functional import layer_norm

from plica.errors import StudyError
from plica.models.build import build_encoder
from plica.models.text.hub import TINY
from plica.models.text.tokens import Tokens
from plica.models.vision_language import blip2
from plica.models.vision_language.parts import TINY_VIT
from plica.models.vision_language.towers import TINY_EFFICIENTNET
from plica.study.inputs import ImageInput, TextInput

PICTURES = torch.rand(2, 3, 32, 48, generator=torch.Generator().manual_seed(0))
REPORTS = ["a polyp on the left fold", "声带"]
OPT = {"model_type": "opt", "ffn_dim": 8, "word_embed_proj_dim": 32} | TINY
WITH_TEXT = blip2.TINY["qformer_config"] | {"use_qformer_text_input": True, "vocab_size": 259}
PUBLISHED = {
    "clip": lambda: hf.CLIPModel(hf.CLIPConfig(text_config=TINY, vision_config=TINY_VIT)),
    "blip": lambda: hf.BlipForImageTextRetrieval(
        hf.BlipConfig(text_config=TINY, vision_config=TINY_VIT)
    ),
    "align": lambda: hf.AlignModel(
        hf.AlignConfig(text_config=TINY, vision_config=TINY_EFFICIENTNET)
    ),
    "vilt": lambda: hf.ViltForMaskedLM(hf.ViltConfig(**TINY | TINY_VIT)),
    "blip2": lambda: hf.Blip2ForImageTextRetrieval(
        hf.Blip2Config(**blip2.TINY | {"qformer_config": WITH_TEXT})
    ),
    "blip2-opt": lambda: hf.Blip2ForConditionalGeneration(
        hf.Blip2Config(**blip2.TINY, text_config=OPT)
    ),
}
ROWS = [
    *(("image", name) for name in ("clip", "blip", "align", "blip2", "vilt")),
    *(("text", name) for name in ("clip", "blip", "align")),
]


def publish(name, folder):
    torch.manual_seed(0)
    model = PUBLISHED[name]().eval().requires_grad_(False)
    for parameter in model.parameters():  # some start at zero, and would match anything
        parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    Tokens.of_bytes(64).save(folder)
    hf.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json")).save_pretrained(
        folder
    )
    return model


def spec_of(kind, name, folder):
    shared = {"kind": kind, "column": "column", "backbone": name, "weights": str(folder)}
    return TextInput(**shared) if kind == "text" else ImageInput(**shared, size=(32, 48))


def features(encoder, kind, name):
    batches = [REPORTS] if kind == "text" else [PICTURES, REPORTS] if name == "vilt" else [PICTURES]
    return encoder(*encoder.prepare(*batches))


def close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["clip", "blip"])
def test_transformer_picture_towers(tmp_path, name):
    tower = publish(name, tmp_path).vision_model
    encoder = build_encoder(spec_of("image", name, tmp_path))
    mean, std = (
        torch.tensor(values)[:, None, None]
        for values in (hf.image_utils.OPENAI_CLIP_MEAN, hf.image_utils.OPENAI_CLIP_STD)
    )
    summary = tower((PICTURES - mean) / std, interpolate_pos_encoding=True).pooler_output
    close(encoder(PICTURES)[:, :32], layer_norm(summary, [32]))


def test_aligns_picture_tower(tmp_path):
    expected = publish("align", tmp_path).get_image_features(2 * PICTURES - 1).pooler_output
    close(build_encoder(spec_of("image", "align", tmp_path))(PICTURES), expected)


@pytest.mark.parametrize(("name", "token"), [("clip", -1), ("blip", 0), ("align", 0)])
def test_text_towers_give_their_summary_token_whatever_the_padding(tmp_path, name, token):
    model = publish(name, tmp_path)
    tower = model.text_encoder if name == "blip" else model.text_model
    encoder = build_encoder(spec_of("text", name, tmp_path))
    alone = [tower(encoder.prepare([text])[0]).last_hidden_state[0, token] for text in REPORTS]
    close(features(encoder, "text", name), torch.stack(alone))


@pytest.mark.parametrize("layout", ["blip2", "blip2-opt"])
def test_blip2_loads_its_image_encoder_and_q_former_alone(tmp_path, layout):
    model = publish(layout, tmp_path)
    encoder = build_encoder(spec_of("image", "blip2", tmp_path))
    seen = model.vision_model(*encoder.front(PICTURES), interpolate_pos_encoding=True)[0]
    queries = model.qformer(model.query_tokens.expand(2, -1, -1), encoder_hidden_states=seen)[0]
    close(encoder(PICTURES), queries.mean(1))
    parts = {key.split(".")[0] for key in encoder.model.state_dict()}
    assert parts == {"vision_model", "query_tokens", "qformer"}


def test_vilt_matches_the_library_whatever_the_padding(tmp_path):
    model = publish("vilt", tmp_path).vilt
    encoder = build_encoder(spec_of("image", "vilt", tmp_path))
    found = features(encoder, "image", "vilt")
    for row, (picture, text) in enumerate(zip(PICTURES, REPORTS, strict=True)):
        ids = encoder.prepare(picture[None], [text])[1]
        states = model(ids, pixel_values=2 * picture[None] - 1).last_hidden_state[0]
        words, patches = states[: ids.shape[1]], states[ids.shape[1] + 1 :]
        close(found[row], torch.cat([words[0], words.mean(0), patches.mean(0)]))


@pytest.mark.parametrize(("kind", "name"), ROWS)
def test_assets_rebuild_the_encoder_without_its_source(tmp_path, kind, name):
    publish(name, tmp_path / "source")
    spec = spec_of(kind, name, tmp_path / "source")
    encoder = build_encoder(spec)
    encoder.save_assets(tmp_path / "assets")
    (tmp_path / "source").rename(tmp_path / "gone")
    rebuilt = build_encoder(spec, tmp_path / "assets")
    rebuilt.load_state_dict(encoder.state_dict())
    close(features(rebuilt, kind, name), features(encoder, kind, name))


@pytest.mark.parametrize(("kind", "name"), ROWS)
def test_missing_tensors_are_refused(tmp_path, kind, name):
    publish(name, tmp_path)
    file = tmp_path / "model.safetensors"
    save_file({key: t.clone() for key, t in load_file(file).items() if ".1." not in key}, file)
    with pytest.raises(StudyError, match="missing"):
        build_encoder(spec_of(kind, name, tmp_path))
