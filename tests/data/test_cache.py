import numpy as np
import pytest
from upath import UPath

from plica.data import cache
from plica.data.cache import Cache, Pieces, Shard


def shard(first, counts):
    return Shard(first + np.arange(sum(counts), dtype=np.float32)[:, None], np.array(counts))


def never():
    raise AssertionError("built again")


def test_an_entry_is_built_once_and_another_machine_copies_it(tmp_path, monkeypatch):
    shared = Cache(shared=UPath(tmp_path / "shared"))
    for machine, build in [("a", lambda: shard(5, [2, 1])), ("a", never), ("b", never)]:
        monkeypatch.setenv("PLICA_CACHE", str(tmp_path / machine))
        stored = shared.get("key", build)
        assert isinstance(stored.values, np.memmap)
        assert (stored.values[:, 0].tolist(), stored.counts.tolist()) == ([5, 6, 7], [2, 1])


@pytest.mark.parametrize("small_bytes", [0, 2**20])
def test_pieces_are_found_across_shards(monkeypatch, small_bytes):
    monkeypatch.setattr(cache, "_SMALL_BYTES", small_bytes)
    pieces = Pieces([shard(0, [2, 1]), shard(10, [1, 3])])
    taken = pieces.take(np.array([3, 0, 1, 2, 3]), np.array([2, 1, 5, 0, 3]))
    assert taken[:, 0].tolist() == [13, 1, 2, 10, 11]
