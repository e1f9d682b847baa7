import json

import numpy as np
import pytest
import torch
import transformers

from plica.errors import StudyError
from plica.models.build import build_encoder, set_training
from plica.study.inputs import AudioInput

SIZES = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
CONVOLUTIONS = {
    "conv_dim": (8, 8),
    "conv_kernel": (32, 8),
    "conv_stride": (16, 8),
    "intermediate_size": 32,
    "num_conv_pos_embeddings": 4,
    "num_conv_pos_embedding_groups": 2,
}
TIME = torch.arange(16000) / 16000
WAVES = torch.stack([0.3 * torch.sin(1400 * TIME), 0.02 * torch.sin(3000 * TIME**2)])
WAVES += 0.003 * torch.randn(2, 16000, generator=torch.Generator().manual_seed(0))

pytestmark = pytest.mark.filterwarnings("ignore:At least one mel filter")


def voice(backbone, **settings):
    return AudioInput(kind="audio", column="path", backbone=str(backbone), **settings)


def pooled(steps):
    return torch.cat([steps.mean(1), steps.std(1, correction=0)], dim=1)


def saved(folder, model, extractor):
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    return model.eval()


def heard(extractor, waves, **settings):
    batch = extractor(list(waves.numpy()), sampling_rate=16000, return_tensors="pt", **settings)
    return batch[extractor.model_input_names[0]]


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    """A checkpoint whose own forward pass takes one second."""
    folder = tmp_path_factory.mktemp("whisper")
    decoder = {"decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 8}
    config = transformers.WhisperConfig(
        **SIZES, **decoder, encoder_ffn_dim=32, max_source_positions=50, init_std=0.1
    )
    model = transformers.WhisperForConditionalGeneration(config)
    return folder, saved(folder, model, transformers.WhisperFeatureExtractor()).model.encoder


def test_whisper_matches_its_own_extractor_and_encoder(whisper):
    folder, reference = whisper
    encoder = build_encoder(voice(folder))
    mel = heard(transformers.WhisperFeatureExtractor(), WAVES, padding=False)
    torch.testing.assert_close(encoder.front(WAVES)[0], mel, atol=1e-4, rtol=0)
    expected = pooled(reference(mel).last_hidden_state)
    torch.testing.assert_close(encoder(WAVES), expected, atol=1e-3, rtol=0)


def test_layer_drops_those_after_it_and_survives_in_assets(whisper, tmp_path):
    folder, reference = whisper
    spec = voice(folder, options={"layer": 1})
    encoder = build_encoder(spec)
    states = reference(*encoder.front(WAVES), output_hidden_states=True).hidden_states
    expected = pooled(reference.layer_norm(states[1]))
    encoder.save_assets(tmp_path)
    rebuilt = build_encoder(spec, tmp_path)
    rebuilt.load_state_dict(encoder.state_dict())
    assert len(rebuilt.blocks()) == 1
    torch.testing.assert_close(rebuilt(WAVES), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("settings", "mend"),
    [
        ({"rate": 32000}, "Set rate: 16000"),
        ({"options": {"layer": 3}}, "between 1 and 2"),
        ({"options": {"mels": 64}}, "no option 'mels'"),
    ],
)
def test_mistakes(whisper, settings, mend):
    with pytest.raises(StudyError, match=mend):
        build_encoder(voice(whisper[0], **settings))


def test_a_text_model_is_refused(tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(StudyError, match="no backbone for voice"):
        build_encoder(voice(tmp_path))


def test_ast_matches_its_own_extractor_and_encoder(tmp_path):
    extractor = transformers.ASTFeatureExtractor(max_length=98)
    config = transformers.ASTConfig(**SIZES, intermediate_size=32, max_length=98)
    model = transformers.ASTForAudioClassification(config)
    torch.nn.init.normal_(model.base_model.embeddings.position_embeddings)
    reference = saved(tmp_path, model, extractor).base_model
    encoder = build_encoder(voice(tmp_path, window=0.5))
    mel = heard(extractor, WAVES)
    torch.testing.assert_close(encoder.front(WAVES)[0].mT, mel, atol=1e-3, rtol=0)
    patches = reference(mel).last_hidden_state[:, 2:].unflatten(1, (12, -1))
    torch.testing.assert_close(encoder(WAVES), pooled(patches.mean(1)), atol=1e-3, rtol=0)
    with pytest.raises(StudyError, match="Set `window`"):
        build_encoder(voice(tmp_path, window=2))


@pytest.mark.parametrize(
    "family",
    [
        *("wav2vec2", "wav2vec2-conformer", "hubert", "wavlm"),
        *("data2vec-audio", "unispeech", "unispeech-sat"),
    ],
)
def test_the_wav2vec2_family_matches_the_library_and_takes_lora(tmp_path, family):
    extractor = transformers.Wav2Vec2FeatureExtractor()
    config = transformers.AutoConfig.for_model(family, vocab_size=8, **SIZES, **CONVOLUTIONS)
    reference = saved(tmp_path, transformers.AutoModelForCTC.from_config(config), extractor)
    spec = voice(tmp_path, adapt="lora")
    encoder = build_encoder(spec)
    expected = pooled(reference.base_model(heard(extractor, WAVES)).last_hidden_state)
    torch.testing.assert_close(encoder(WAVES), expected, atol=1e-3, rtol=0)

    set_training(encoder, spec)
    encoder(WAVES).pow(3).sum().backward()
    updates = [p.grad for name, p in encoder.named_parameters() if "lora_B" in name]
    assert len(updates) == 4
    assert all(gradient.any() for gradient in updates)


@pytest.mark.parametrize(
    ("architecture", "fixed", "grid"), [("test_resnet", False, (2, 4)), ("test_vit", True, (3, 3))]
)
def test_timm_models_look_at_the_mel(tmp_path, architecture, fixed, grid):
    trained = {"mean": [0.5] * 3, "std": [0.5] * 3, "fixed_input_size": fixed}
    trained["input_size"] = [3, 48, 48]
    config = {"architecture": architecture, "pretrained_cfg": trained}
    (tmp_path / "config.json").write_text(json.dumps(config))
    spec = voice(tmp_path, pretrained=False, window=1, adapt="lora", options={"mels": 64})
    encoder = build_encoder(spec)
    seen = []
    encoder.heat_layer().register_forward_hook(lambda *call: seen.append(call[-1]))
    assert encoder(WAVES).shape[:-1] == (2,)
    assert encoder.as_grid(seen[0]).shape[1:] == grid


@pytest.mark.parametrize(
    "backbone", ["mn_tiny", "wav2vec2_tiny", "whisper_random_tiny", "ast_tiny"]
)
def test_features_do_not_depend_on_the_batch(backbone):
    encoder = build_encoder(voice(backbone, pretrained=False))
    torch.testing.assert_close(encoder(WAVES)[1:], encoder(WAVES[1:]), atol=1e-4, rtol=0)


@pytest.mark.slow
def test_mn_tiny_hears_breathiness_after_a_few_dozen_steps():
    def batch(count):
        breathy = torch.arange(count) % 2
        phase = 2 * np.pi * (100 + 100 * torch.rand(count, 1)) * TIME[:4000]
        tone = sum(torch.sin(k * phase) / k for k in range(1, 8)) / 5
        return tone + torch.randn_like(tone) * (0.005 + 0.04 * breathy[:, None]), breathy

    torch.manual_seed(0)
    encoder = build_encoder(voice("mn_tiny", pretrained=False, adapt="full"))
    model = torch.nn.Sequential(encoder, torch.nn.LazyLinear(2)).train()
    optimiser = torch.optim.AdamW(model.parameters(), 3e-3)
    for _ in range(36):
        waves, labels = batch(16)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(waves), labels).backward()
        optimiser.step()
    waves, labels = batch(64)
    assert (model.eval()(waves).argmax(1) == labels).float().mean() > 0.85


@pytest.mark.long
def test_real_whisper_matches_the_library_on_thirty_seconds():
    name, waves = "openai/whisper-tiny", WAVES[:1].repeat(1, 30)
    mel = heard(transformers.AutoFeatureExtractor.from_pretrained(name), waves)
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(name).encoder(mel).last_hidden_state
    torch.testing.assert_close(
        build_encoder(voice(name))(waves), pooled(expected), atol=1e-3, rtol=0
    )


@pytest.mark.long
def test_real_wav2vec2_matches_the_library_at_a_middle_layer():
    name = "facebook/wav2vec2-base-960h"
    scaled = heard(transformers.AutoFeatureExtractor.from_pretrained(name), WAVES)
    reference = transformers.AutoModel.from_pretrained(name)
    expected = pooled(reference(scaled, output_hidden_states=True).hidden_states[4])
    encoder = build_encoder(voice(name, options={"layer": 4}))
    torch.testing.assert_close(encoder(WAVES), expected, atol=1e-3, rtol=0)
