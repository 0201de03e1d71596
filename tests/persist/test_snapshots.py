"""Model files."""

import os
import stat

import pytest

from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.persist.snapshot import Snapshot
from tests.join.reference import mixed
from tests.support import configured, engine_with, feed


@pytest.fixture
def snapshot(rng):
    engine = engine_with({"nb.alpha": 0.5, "fields.ignore": "late", "http.token": "hush"})
    feed(engine, mixed(rng, 60))
    return engine.snapshot({"offset": 5})


def test_a_file_keeps_the_settings_and_the_callers_extras(snapshot, tmp_path):
    snapshot.save(tmp_path / "m")
    loaded = Snapshot.load(tmp_path / "m")
    engine = Engine.restore(loaded, configured({"fields.label": "y"}), adopt=True)
    assert loaded.extra == {"offset": 5}
    assert (engine.config.nb.alpha, engine.config.fields.label) == (0.5, "y")
    assert engine.metrics()["events"] == 60
    assert b"hush" not in (tmp_path / "m").read_bytes()
    assert stat.S_IMODE((tmp_path / "m").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("change", "adopt"),
    [({"model": "knn"}, True), ({"model": "nb", "nb.fading": 0.1}, True), ({"model": "nb"}, False)],
)
def test_a_changed_setting_is_named(snapshot, change, adopt):
    with pytest.raises(UserError, match=r"with (model|nb\.fading|fields\.ignore) = "):
        Engine.restore(snapshot, configured(change), adopt=adopt)


def test_any_damage_is_found(snapshot, rng):
    data = snapshot.encode()
    for at in [*range(40), *rng.integers(len(data), size=200)]:
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            with pytest.raises(UserError, match=r"damaged|not a streamclf model|newer streamclf"):
                Snapshot.decode(damaged)


def test_an_array_of_the_wrong_shape_never_reaches_a_kernel(snapshot):
    store = snapshot.state.parts["join"].parts["store"]
    store.arrays["values"] = store.arrays["values"][:5]
    with pytest.raises(UserError, match="damaged"):
        Engine.restore(snapshot, configured(), adopt=True)


def test_a_failed_save_leaves_the_previous_file(snapshot, tmp_path, monkeypatch):
    def full(handle):
        raise OSError("no space left")

    (tmp_path / "m").write_text("previous")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        snapshot.save(tmp_path / "m")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["previous"]
