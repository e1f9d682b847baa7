import dataclasses

import numpy as np
import pytest
import torch
from torch.nn import functional
from upath import UPath

from making import STILL, prepared_study
from plica import TrainingError
from plica.data.cache import Cache
from plica.study.settings import TrainingSettings
from plica.training import features, loop
from plica.training.checkpoint import Checkpoint
from plica.training.group import Group
from plica.training.learner import Learner
from plica.training.optimiser import rate_share
from plica.training.targets import Targets, task_losses

OPEN = {"inputs": {"open": STILL | {"column": "open"}}}
MIRROR = {"tasks.side.mirror": {"left": "right"}}


@pytest.fixture
def learner(tmp_path, cohorts):
    def make(overrides=None, labels=None, name="paralysis"):
        base = OPEN if name == "paralysis" else {}
        prepared, settings = prepared_study(tmp_path, cohorts(name), name, base | (overrides or {}))
        cohort = prepared.cohort
        if labels:
            cohort = dataclasses.replace(cohort, labels=cohort.labels | labels(cohort.labels))
        return Learner(cohort, settings, Cache("test"))

    return make


def weights_after(learner, rows=None, **options):
    rows = np.arange(50) if rows is None else rows
    return learner.train(rows, 0, **options)[0].state_dict()


def same(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[key], other[key]) for key in one)


def first_batch(learner, rows):
    examples = learner.feed.examples(rows)
    network = learner.new_network(examples, 0)
    targets = Targets(learner.feed.cohort, learner.settings, examples.rows)
    return next(learner.feed.epoch(network, examples, targets, np.random.default_rng(0), Group()))


def test_the_loss_is_torchs_weighted_cross_entropy_over_the_labelled(learner):
    some = learner(labels=lambda given: {"side": np.where(np.arange(80) % 4, given["side"], -1)})
    batch = first_batch(some, np.arange(30))
    order = np.random.default_rng(0).permutation(30)
    labels = torch.tensor(some.feed.cohort.labels["side"][order])
    logits = torch.randn(30, 3)
    weights = 1 / labels[labels >= 0].bincount()
    expected = functional.cross_entropy(logits, labels, weights, ignore_index=-1)
    assert task_losses([logits], batch.targets[1:]).item() == pytest.approx(expected.item())


def test_a_weight_of_zero_stops_that_tasks_gradient(learner):
    off = {"tasks.side.weight": {"choice": [0, 1]}}

    def shuffled(given):
        return {"side": np.roll(given["side"], 7)}

    assert same(weights_after(learner(off)), weights_after(learner(off, shuffled)))
    assert not same(weights_after(learner()), weights_after(learner(labels=shuffled)))
    assert learner(off).classes == {"presence": 2}


@pytest.mark.parametrize("adapt", ["full", "frozen"])
def test_the_scored_rows_decide_nothing(learner, adapt):
    def hidden(given):
        return {task: np.where(np.arange(80) < 50, labels, 0) for task, labels in given.items()}

    one, other = (
        learner({"inputs.open.adapt": adapt}),
        learner({"inputs.open.adapt": adapt}, hidden),
    )
    stream = other.feed.streams[0]
    for pieces in stream.versions.values() if adapt == "frozen" else stream.pieces:
        pieces._parts[0][50:] = 0
    assert same(weights_after(one), weights_after(other))


@pytest.mark.parametrize("backbone", ["compact_cnn", "vit_tiny"])
def test_lora_leaves_the_pretrained_weights_and_statistics_untouched(learner, backbone):
    adapted = learner({"inputs.open.backbone": backbone, "inputs.open.adapt": "lora"})
    untrained = adapted.new_network(adapted.feed.examples(np.arange(50)), 0).encoders.state_dict()
    before = {key: value.clone() for key, value in untrained.items()}
    after = adapted.train(np.arange(50), 0)[0].encoders.state_dict()
    changed = {key for key in before if not torch.equal(before[key], after[key])}
    assert changed == {key for key in before if ".lora_" in key} != set()


@pytest.mark.parametrize("flip", ["all", "sided"])
def test_a_flipped_picture_gets_the_flipped_label(learner, flip):
    flipping = learner(MIRROR | {"training.augment": False, "training.flip": flip})
    batch, rows = first_batch(flipping, np.arange(32)), np.random.default_rng(0).permutation(32)
    plain = flipping.feed.streams[0].pieces[0].take(rows, rows * 0)
    plain = torch.from_numpy(plain).permute(0, 3, 1, 2) / 255
    pictures, labels = batch.inputs[0][0], flipping.feed.cohort.labels["side"][rows]
    flipped = np.array([torch.equal(a, b.flip(-1)) for a, b in zip(pictures, plain, strict=True)])
    assert flipping.feed.cohort.classes["side"] == ["left", "normal", "right"]
    assert batch.targets[1].argmax(1).tolist() == np.where(flipped, 2 - labels, labels).tolist()
    assert flipped[labels != 1].any()
    assert flipped[labels == 1].any() == (flip == "all")


def test_cached_features_are_those_of_the_flipped_picture_too(learner):
    plain = MIRROR | {"training.augment": False}
    frozen = learner(plain | {"inputs.open.adapt": "frozen"})
    pictures = first_batch(learner(plain), np.arange(32)).inputs[0][0]
    expected = features.frozen_encoder(frozen.feed.specs[0])(pictures)
    torch.testing.assert_close(first_batch(frozen, np.arange(32)).inputs[0][0], expected)


def test_a_frozen_encoder_is_loaded_once_for_all_trials(learner, monkeypatch):
    frozen = {"inputs.open.adapt": "frozen", "inputs.open.size": 24}
    learner(frozen)
    monkeypatch.setattr(features, "build_encoder", None)
    later = learner(frozen | {"training.lr": 0.1, "model.head": "mlp"})
    network, _ = later.train(np.arange(50), 0)
    assert later.predict(network, np.arange(50, 80))["side"].shape == (30, 3)


def test_a_frozen_encoder_that_changed_is_not_bundled(learner, monkeypatch):
    frozen = learner({"inputs.open.adapt": "frozen"})
    network, _ = frozen.train(np.arange(50), 0)
    frozen.standalone(network)
    torch.manual_seed(1)
    monkeypatch.setattr(features, "frozen_encoder", features.build_encoder)
    with pytest.raises(TrainingError, match="have changed since"):
        frozen.standalone(network)


def test_features_follow_an_encoders_assets_as_well_as_its_weights(learner, monkeypatch):
    frozen, digests = learner({"inputs.open.adapt": "frozen"}).feed.frozen("open"), set()
    for vocabulary in ("old", "new"):
        monkeypatch.setattr(
            type(frozen._encoder),
            "save_assets",
            lambda _, folder, text=vocabulary: (folder / "tokenizer.json").write_text(text),
        )
        run = features.FrozenFeatures(Cache(vocabulary), frozen.specs, frozen.cells, frozen.device)
        digests.add(run._weights)
    assert len(digests) == 2


def test_mixup_blends_targets_as_it_blends_inputs(learner):
    mixing = learner({"training.mixup": 1.0, "training.balance": False})
    batch = first_batch(mixing, np.arange(32))
    assert len(batch.inputs[0][0]) == 64
    mixed = (batch.targets[0] > 0).all(1)
    assert mixed.any()
    torch.testing.assert_close(32 * batch.targets[0][mixed].amax(1), batch.mix[mixed])


def test_a_resumed_fold_ends_with_the_same_weights(learner, tmp_path, monkeypatch):
    long, path = learner({"training.epochs": 4}), UPath(tmp_path / "fold.pt")
    whole, epochs = weights_after(long), []
    record = loop._epoch_record

    def crash_in_the_third(*arguments):
        epochs.append(1)
        if len(epochs) == 3:
            raise KeyboardInterrupt
        return record(*arguments)

    monkeypatch.setattr(loop, "_epoch_record", crash_in_the_third)
    with pytest.raises(KeyboardInterrupt):
        weights_after(long, checkpoint=Checkpoint(path, interval=0))
    assert same(weights_after(long, checkpoint=Checkpoint(path)), whole)
    assert len(epochs) == 3 + 2


def test_a_rows_score_is_the_mean_of_its_windows(learner):
    voice, rows = learner(name="dysphagia"), np.array([7, 2, 5])
    network, _ = voice.train(np.arange(10, 30), 0)
    scores = voice.predict(network, rows)["swallow"]
    windows = voice.feed.plain_batch(network, voice.feed.examples(rows[1:2]))
    each = network(windows.inputs, windows.present)[0].softmax(1).detach().numpy()
    assert len(each) > 1
    np.testing.assert_allclose(scores[1], each.mean(0), atol=1e-6)


def test_divergence_is_an_error(learner):
    with pytest.raises(TrainingError, match="NaN"):
        weights_after(learner({"training.lr": 1e30, "training.epochs": 3}))


def test_schedules():
    cosine = [rate_share(TrainingSettings(), step, 100) for step in range(100)]
    assert (cosine[0], cosine[9], cosine[55]) == pytest.approx((0.1, 1, 0.5))
    assert 0 < cosine[99] < 1e-3
    late = TrainingSettings(schedule="linear", warmup=0, hold=2 / 3, floor=0.01)
    shares = [rate_share(late, step, 150) for step in (0, 100, 125, 150)]
    assert shares == pytest.approx([1, 1, 0.505, 0.01])
