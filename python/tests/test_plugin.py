import numpy as np
import pytest

import ripplestream as rs


class Tracks(rs.Plugin):
    """Stretches of a GPS track are alike when no fix moves by more than 10 metres."""

    kind, radius = "geo-track", 15

    def signature(self, stretch):
        return stretch[[0, -1]]

    def accept(self, stretch, kept):
        return np.linalg.norm(stretch - kept, axis=1).max() <= 10


class Equal(rs.Plugin):
    kind = "anything"

    def signature(self, item):
        return 0

    def accept(self, item, kept):
        return repr(item) == repr(kept)


def drive(seed):
    """Fifty stretches of one route, four times each in any order, with a few metres of wobble."""
    random = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 500).reshape(50, 10)[random.permutation(200) % 50]
    return 2000 * np.stack([np.cos(angles), np.sin(angles)], axis=-1) + random.uniform(-3, 3, (200, 10, 2))


@pytest.mark.parametrize(
    "signature", [Tracks.signature, lambda _, stretch: stretch / 4], ids=["grid", "graph"]
)
def test_items_are_stored_once_and_link_to_earlier_runs(tmp_path, monkeypatch, signature):
    monkeypatch.setattr(Tracks, "signature", signature)
    for day, linked in [(1, 150), (2, 200)]:
        with rs.Store(tmp_path / "bus") as store:
            assert store.write_items("route", drive(day), Tracks(), mode="append").linked == linked
            store.push(tmp_path / "core")
    with rs.Store(tmp_path / "core", mode="r") as core:
        read = np.array(list(core.read_items("route", Tracks())))
        assert 0 < np.linalg.norm(read - np.concatenate([drive(1), drive(2)]), axis=2).max() <= 10
        assert len(np.unique(read, axis=0)) == 50
        assert list(core.follow("route", offset=390, timeout=0)) == [(390, 10)]
        np.testing.assert_array_equal(list(core.read_items("route", Tracks(), offset=390)), read[390:])
        with pytest.raises(rs.UsageError, match="geo-track"):
            core.read_items("route", Equal())


def test_plain_values_need_no_encoding(store):
    items = [
        None,
        True,
        2**80,
        float("inf"),
        "é\ud800",
        b"\x93NUMPY",
        b"",
        {"a": [1.5]},
        np.eye(2, dtype="f4"),
    ]
    store.write_items("s", [*items, (np.int8(1), np.float32(0.5))], Equal())
    assert repr(list(store.read_items("s", Equal()))) == repr([*items, [1, 0.5]])


def test_an_item_is_judged_as_it_will_be_read(store):
    class Rounded(Equal):
        def encode(self, item):
            return b"%d" % round(item)

        def decode(self, data):
            return int(data)

    assert store.write_items("s", [1.2, 0.9, 2.2], Rounded()).linked == 1
    assert list(store.read_items("s", Rounded())) == [1, 1, 2]


def test_a_buffer_may_be_reused(store):
    def items(buffer):
        for value in (1, 2, 1):
            buffer[0] = value
            yield buffer

    assert store.write_items("s", items([0]), Equal()).linked == 1
    assert list(store.read_items("s", Equal())) == [[1], [2], [1]]


@pytest.mark.parametrize("method", ["encode", "decode", "signature", "accept"])
@pytest.mark.parametrize("exception", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_at_the_last_item_comes_through_and_stores_nothing(store, method, exception):
    def failing(self, item, *rest):
        if item in (3, b"3"):
            raise exception
        return getattr(Equal, method)(self, item, *rest)

    with pytest.raises(exception):
        store.write_items("s", [1, 2, 3], type("Failing", (Equal,), {method: failing})())
    assert store.streams() == []


@pytest.mark.parametrize(
    ("members", "items", "cause"),
    [
        ({"kind": None}, [1], "needs a name"),
        ({"kind": "series"}, [1], "built-in"),
        ({"radius": float("nan")}, [1], "radius"),
        ({"accept": lambda _, a, b: abs(a - b)}, [1, 5], "True or False, not 4"),
        ({"signature": lambda _, item: None}, [1], "one number or more"),
        ({"signature": lambda _, item: item}, [[1], [1, 2]], "2 numbers, and an earlier one had 1"),
        ({"encode": lambda _, item: "text"}, [1], "must return bytes"),
        ({}, [{1: "a"}], "keys are not all text"),
        ({}, [np.ma.masked_equal([1], 1)], "MaskedArray cannot be stored.*encode"),
    ],
)
def test_a_plugins_mistakes_are_named(store, members, items, cause):
    with pytest.raises(rs.Error, match=cause):
        store.write_items("s", items, type("Faulty", (Equal,), members)())
    assert store.streams() == []
