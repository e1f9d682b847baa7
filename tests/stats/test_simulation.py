import pytest

from stats.simulation import World, simulate


@pytest.mark.long
@pytest.mark.parametrize("world", [World(0.5, 0.5), World(0.55, 0.85)], ids=["noise", "signal"])
def test_the_headline_is_unbiased_and_its_interval_covers(world):
    found = simulate(world, repeats=250, seed=0)
    print(world, found.round(3).to_dict())
    assert found["uncorrected"] > 0.015
    assert abs(found["bias"]) <= 0.015
    assert 0.92 <= found["coverage"] <= 0.98
