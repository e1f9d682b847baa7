import pytest
import torch
import transformers

from plica.errors import StudyError
from plica.models.build import build_encoder
from plica.models.text import hub
from plica.models.text.tokens import Tokens
from plica.study.inputs import TextInput

REPORTS = ["Left fold: a polyp.", "", "左侧声带白斑，表面粗糙", "smooth mucosa " * 300]


def report(backbone, **settings):
    return TextInput(kind="text", column="report", backbone=str(backbone), **settings)


def read(encoder, texts):
    return encoder(*encoder.prepare(texts))


def checkpoint(folder, family, dtype=torch.float32, **settings):
    """A saved model with a tokenizer that, like Llama's, has no padding token."""
    config = transformers.AutoConfig.for_model(family, **hub.TINY | settings)
    model = transformers.AutoModel.from_config(config).eval().to(dtype)
    model.save_pretrained(folder)
    Tokens.of_bytes(8).save(folder)
    file = str(folder / "tokenizer.json")
    transformers.PreTrainedTokenizerFast(tokenizer_file=file).save_pretrained(folder)
    return model


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "llama", "gpt2", "t5"])
def test_a_padded_batch_gives_each_report_its_own_mean(tmp_path, family):
    model = checkpoint(tmp_path, family)
    model = model.get_encoder() if family == "t5" else model
    spec = report(tmp_path, adapt="lora", max_tokens=1000)
    encoder = build_encoder(spec)
    features = read(encoder, REPORTS)
    assert len(encoder.blocks()) == 2
    for text, row in zip(REPORTS, features, strict=True):
        alone = model(encoder.prepare([text])[0]).last_hidden_state[0].mean(0)
        torch.testing.assert_close(row, alone, atol=1e-5, rtol=0)


def test_training_reads_like_lengths_together_and_keeps_the_order(tmp_path):
    checkpoint(tmp_path, "llama")  # it has no dropout
    encoder = build_encoder(report(tmp_path, adapt="full"))
    reports = ["fold " * (7 * number % 19) for number in range(19)]
    expected, widths = read(encoder, reports), []
    encoder.blocks()[0].register_forward_pre_hook(lambda _, given: widths.append(given[0].shape[1]))
    torch.testing.assert_close(read(encoder.train(), reports), expected, atol=1e-5, rtol=0)
    assert widths[0] < widths[1] < widths[2]


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_assets_rebuild_the_encoder_without_its_source(tmp_path, family):
    checkpoint(tmp_path / "source", family)
    spec = report(tmp_path / "source", max_tokens=20)
    encoder = build_encoder(spec)
    encoder.save_assets(tmp_path / "assets")
    (tmp_path / "source").rename(tmp_path / "gone")
    rebuilt = build_encoder(spec, tmp_path / "assets")
    rebuilt.load_state_dict(encoder.state_dict())
    assert rebuilt.prepare(REPORTS)[0].shape == (4, 20)
    torch.testing.assert_close(read(rebuilt, REPORTS), read(encoder, REPORTS))


@pytest.mark.parametrize(
    ("large", "adapt", "dtype"),
    [
        (True, "frozen", torch.bfloat16),
        (True, "lora", torch.bfloat16),
        (True, "full", torch.float32),
        (False, "frozen", torch.float32),
    ],
)
def test_only_large_models_stay_in_sixteen_bits(tmp_path, monkeypatch, large, adapt, dtype):
    checkpoint(tmp_path, "llama", torch.bfloat16)
    if large:
        monkeypatch.setattr(hub, "LARGE", 1000)
    encoder = build_encoder(report(tmp_path, adapt=adapt))
    assert encoder.model.get_input_embeddings().weight.dtype == dtype
    assert read(encoder, REPORTS).dtype == torch.float32


def test_spans_line_up_with_the_word_embeddings():
    encoder = build_encoder(report("bert_tiny", pretrained=False))
    seen = []
    encoder.model.get_input_embeddings().register_forward_hook(lambda *call: seen.append(call[-1]))
    read(encoder, ["a声"])
    assert encoder.tokens("a声") == [(0, 0), (0, 1), (1, 2), (1, 2), (1, 2), (0, 0)]
    assert seen[0].shape == (1, 6, 32)


def test_a_folder_without_a_tokenizer_is_refused(tmp_path):
    checkpoint(tmp_path, "bert")
    (tmp_path / "tokenizer.json").unlink()
    with pytest.raises(StudyError, match=r"no tokenizer\.json"):
        build_encoder(report(tmp_path))


def test_a_chinese_bert_with_only_a_word_list_loads(tmp_path):
    transformers.BertModel(transformers.BertConfig(**hub.TINY)).save_pretrained(tmp_path)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "声", "带"]
    (tmp_path / "vocab.txt").write_text("\n".join(words), encoding="utf-8")
    assert build_encoder(report(tmp_path)).prepare(["声带"])[0].tolist() == [[2, 5, 6, 3]]


def test_a_picture_model_is_refused(tmp_path):
    transformers.ViTConfig().save_pretrained(tmp_path)
    with pytest.raises(StudyError, match="no backbone for text"):
        build_encoder(report(tmp_path))


def test_max_tokens_must_leave_room_for_words():
    with pytest.raises(StudyError, match="no room"):
        build_encoder(report("bert_tiny", pretrained=False, max_tokens=2))


@pytest.mark.long
@pytest.mark.parametrize(
    "name",
    [
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "sentence-transformers/all-MiniLM-L6-v2",
        TextInput.model_fields["backbone"].default,
    ],
)
def test_real_models_match_the_library(name):
    encoder = build_encoder(report(name, max_tokens=32))
    features = read(encoder, REPORTS)
    assert features.isfinite().all()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    for row in (0, 2, 3):
        batch = tokenizer(REPORTS[row], truncation=True, max_length=32, return_tensors="pt")
        expected = model(**batch).last_hidden_state[0].mean(0)
        torch.testing.assert_close(features[row], expected, atol=1e-3, rtol=0)
    assert len(encoder.tokens("")) == encoder.prepare([""])[0].shape[1]
