import math
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plica import StudyError
from plica.search.proposals import Proposer
from plica.study.space import all_points
from plica.workflows.study import open_study

EXAMPLE = """
name: lesions
data: {manifest: manifest.csv, subject: subject, stratify: [leukoplakia]}
inputs:
  frame:
    kind: image
    column: path
    size: 128
    backbone: {choice: [timm/resnet18.a1_in1k, facebook/dinov2-small]}
    adapt: {choice: [frozen, lora, full]}
    lora: {rank: {choice: [4, 8, 16]}, alpha: 16, dropout: {uniform: [0.0, 0.2]}}
tasks:
  malignancy: {column: label, positive: malignant, weight: {uniform: [0.2, 1.0]}}
  leukoplakia: {column: leukoplakia, positive: yes, weight: 0.3}
training: {epochs: 5, batch_size: 32, lr: {loguniform: [1e-5, 1e-3]}}
search: {trials: 40, metric: malignancy/auroc}
"""
FINITE = ["inputs.frame.lora.dropout=0", "tasks.malignancy.weight=1", "training.lr=1e-3"]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "study.yaml").write_text(EXAMPLE)
    return tmp_path / "study.yaml"


def proposals(path, *overrides):
    return list(iter(Proposer(open_study(path, overrides=overrides).study).propose, None))


def test_yaml_1_2_values_and_the_manifest_beside_the_study(path):
    loaded = open_study(path)
    assert loaded.study.tasks["leukoplakia"].positive == "yes"
    assert loaded.manifest == path.parent / "manifest.csv"
    assert all(1e-5 <= point.settings.training.lr <= 1e-3 for point in proposals(path))


def test_lora_is_drawn_only_under_lora(path):
    points = proposals(path)
    assert {point.chosen["inputs.frame.adapt"] for point in points} == {"frozen", "lora", "full"}
    for point in points:
        drawn = "inputs.frame.lora.rank" in point.chosen
        assert drawn == (point.settings.inputs["frame"].adapt == "lora")


def test_weights_sum_to_one_and_a_zero_drops_the_task(path):
    point = proposals(path, "tasks.malignancy.weight=0.9")[0]
    assert point.settings.weights == pytest.approx({"malignancy": 0.75, "leukoplakia": 0.25})
    assert proposals(path, "tasks.leukoplakia.weight=0")[0].settings.weights == {"malignancy": 1}


def test_simplex_weights_are_uniform(path):
    points = proposals(path, "training.task_weights=simplex", "search.trials=300")
    shares = [point.settings.weights["malignancy"] for point in points]
    assert all(math.isclose(sum(point.settings.weights.values()), 1) for point in points)
    assert sum(share < 0.25 for share in shares) / 300 == pytest.approx(0.25, abs=0.08)


def test_a_small_space_is_searched_once_each(path):
    points = proposals(path, *FINITE)
    assert len(points) == len({str(point.chosen) for point in points}) == 2 * (2 + 3)
    assert all_points(open_study(path, overrides=FINITE).study, 9) is None


def test_more_trials_continue_the_same_sequence(path):
    few, many = proposals(path, "search.trials=3"), proposals(path, "search.trials=6")
    assert [point.chosen for point in few] == [point.chosen for point in many[:3]]


def test_a_choice_may_hold_blocks_with_distributions_of_their_own(path):
    blocks = (
        "training={choice: [{epochs: 1, lr: {uniform: [1, 2]}}, {epochs: 2, lr: {int: [5, 6]}}]}"
    )
    trainings = [point.settings.training for point in proposals(path, blocks)]
    assert {(t.epochs, t.lr > 4) for t in trainings} == {(1, False), (2, True)}


def test_an_input_that_the_model_does_not_read_is_not_drawn(path):
    text = "inputs.report={kind: text, column: r, max_tokens: {int: [8, 99]}}"
    points = proposals(path, text, "model.inputs={choice: [[frame], [report]]}")
    for point in points:
        assert list(point.settings.inputs) == point.chosen["model.inputs"]
        assert ("inputs.report.max_tokens" in point.chosen) == ("report" in point.settings.inputs)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trainng.epochs=3", "unknown key 'trainng'. Did you mean 'training'"),
        ("inputs.frame.backbon=x", "inputs.frame: unknown key 'backbon'. Did you mean 'backbone'"),
        ("inputs.frame.lora.rnak=2", "inputs.frame.lora: unknown key 'rnak'"),
        (
            "inputs.frame.adapt={choice: [full, lroa]}",
            "inputs.frame.adapt: should be .* not 'lroa'",
        ),
        ("inputs.frame.kind=picture", "inputs.frame: needs a `kind`"),
        ("inputs.frame.backbone=cnn_tinny", "Did you mean 'cnn_tiny'"),
        ("inputs.frame.column={choice: [a, b]}", "must be the same in every trial"),
        ("training.lr={loguniform: [0, 1]}", "needs a low above 0"),
        ("training.lr={unifrom: [0, 1]}", "Did you mean 'uniform'"),
        ("training.lr={uniform: [2, 1]}", r"takes \[low, high\]"),
        ("training.epochs={int: [0, 3]}", "training.epochs: should be greater than or equal to 1"),
        ("training.lr=.nan", "training.lr: should be a finite number"),
        ("tasks.malignancy.weight=-1", "tasks.malignancy.weight: should be greater"),
        ("tasks.malignancy.weight=0", "malignancy has weight 0"),
        ("validation.folds={choice: [3, 5]}", "validation.folds: cannot be searched"),
        ("data.where.sex={choice: [M, F]}", "data.where.sex: cannot be searched"),
        ("data.subject=null", "data.subject: this key is required"),
        ("search.metric=malignancy/aurco", "Did you mean 'auroc'"),
        ("search.sampler=tpe", "Add validation.test"),
        ("model.inputs=[frmae]", "Did you mean 'frame'"),
        ("name=../up", "name: '../up' is no name"),
        ("name.first=1", "name is a value"),
        ("training.lr", "write KEY=VALUE"),
        ("training.lr=[1", "bad YAML"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_mend(path, override, message):
    with pytest.raises(StudyError, match=message) as raised:
        open_study(path, overrides=[override])
    assert str(raised.value).startswith("study.yaml: ")


def test_a_repeated_key_and_an_alias_bomb_are_refused(path):
    path.write_text(EXAMPLE + "name: again\n")
    with pytest.raises(StudyError, match=r"line 17: .*duplicate key"):
        open_study(path)
    levels = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    path.write_text("\n".join(["a0: &a0 x", *levels]))
    with pytest.raises(StudyError, match="holds over"):
        open_study(path)


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(path):
    clean = open_study(path).study
    path.write_bytes(EXAMPLE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert open_study(path).study == clean


WORDS = st.sampled_from(
    [
        "choice",
        "uniform",
        "int",
        "loguniform",
        "frame",
        "kind",
        "image",
        "lora",
        "adapt",
        "inputs",
        "simplex",
        "task_weights",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 300) | st.floats() | WORDS | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=6,
)
KEYS = [
    "name",
    "data",
    "data.where",
    "inputs",
    "inputs.frame",
    "inputs.frame.size",
    "inputs.frame.lora",
    "inputs.frame.backbone",
    "inputs.frame.joins",
    "tasks",
    "tasks.malignancy",
    "tasks.malignancy.weight",
    "tasks.malignancy.mirror",
    "model",
    "model.inputs",
    "training",
    "training.task_weights",
    "training.lr",
    "validation",
    "validation.test",
    "search.metric",
    "resources.workers_per_fold",
]


@settings(
    derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(key=st.sampled_from(KEYS), value=VALUES)
def test_any_value_gives_a_study_that_can_be_drawn_or_a_study_error(path, key, value):
    try:
        study = open_study(path, overrides={key: value}).study
    except StudyError as error:
        assert str(error).startswith("study.yaml: ")
    else:
        assert math.isclose(sum(Proposer(study).propose().settings.weights.values()), 1)


def test_reading_a_study_imports_nothing_slow(path):
    code = f"""
import sys, plica.cli
from plica.workflows.study import open_study
open_study({str(path)!r})
print(*sorted({{"torch", "ray", "pandas", "numpy"}} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
