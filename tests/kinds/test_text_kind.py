import pytest

from plica.kinds import kind_of
from plica.kinds.kind import Recording
from plica.study.inputs import TextInput


@pytest.mark.parametrize(
    "phrase", ["cord palsy", "Cord\r\npalsy", "cord\u00a0 palsy", "parésie", "pare\u0301sie"]
)
def test_a_masked_phrase_is_removed_however_it_was_typed(phrase):
    spec = TextInput(kind="text", column="report", mask=["cord palsy", "pare\u0301sie"])
    [report] = kind_of(spec).decode(Recording(f"Left {phrase} seen."), training=False)
    assert report == "Left seen."
