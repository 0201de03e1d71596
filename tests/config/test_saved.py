import pytest

from streamclf.config import Config
from streamclf.config.saved import adopted, check, restored, resumed, saved
from streamclf.errors import UserError
from streamclf.persist.state import IncompatibleStateError
from streamclf.runtime.seed import open_model
from tests.config.support import changed_defaults
from tests.support import configured
from tests.upgrade.support import FORMAT_1, ModelFile, read_json

READERS = [restored, adopted, resumed]


@pytest.mark.parametrize("defaults", [{"k": 9}, {"window": 50}])
def test_a_model_file_keeps_the_defaults_of_its_day(tmp_path, defaults):
    path = FORMAT_1 / "models" / "knn-defaults.model"
    probes = read_json(path.with_suffix(".json"))["probes"]
    expected = ModelFile(path, tmp_path).predict(probes)
    with changed_defaults("knn", **defaults):
        engine = open_model(path, Config())
        assert (engine.config.knn.k, engine.config.knn.window) == (5, 1000)
        engine.snapshot().save(tmp_path / "again.model")
        for each in (path, tmp_path / "again.model"):
            assert ModelFile(each, tmp_path).predict(probes) == expected


@pytest.mark.parametrize("read", READERS)
def test_a_kept_default_does_not_count_as_the_users_choice(read):
    settings = saved(configured(model="knn"))
    with changed_defaults("knn", k=9):
        config = read(settings, configured(model="knn"))
        assert config.knn.k == 5
        assert not saved(config)["given"].get("knn")


def test_saved_values_need_not_agree_with_a_changed_default():
    settings = saved(configured({"knn.window": 8}, model="knn"))
    with changed_defaults("knn", k=9):
        assert saved(adopted(settings, Config()))["all"] == settings["all"]


def test_the_section_of_another_model_is_kept_too():
    """The ensemble's naive Bayes member reads it."""
    settings = saved(Config())
    with changed_defaults("nb", alpha=0.1):
        assert adopted(settings, Config()).nb.alpha == 1


@pytest.mark.parametrize("read", READERS)
def test_a_setting_may_be_added_or_dropped_by_a_later_release(read):
    config = configured({"knn.k": 3}, model="knn")
    settings = saved(config)
    del settings["all"]["knn"]["vote"], settings["all"]["verdicts"]
    for part in settings.values():
        part["knn"]["dropped"], part["gone"] = 1, {"entirely": 2}
    now = read(settings, config)
    assert saved(now)["all"] == saved(config)["all"]
    for from_file in (False, True):
        check(settings, now, from_file)


@pytest.mark.parametrize("read", READERS)
def test_a_value_that_this_release_does_not_know_is_named(read):
    settings = saved(Config())
    settings["all"]["knn"]["metric"] = "mahalanobis"
    with pytest.raises(IncompatibleStateError, match=r"knn\.metric"):
        read(settings, Config())


def test_a_setting_taken_out_of_a_services_file_goes_back_to_its_default():
    settings = saved(configured({"labels.patience": "5m"}))
    assert resumed(settings, Config()).labels.patience == "1h"
    assert adopted(settings, Config()).labels.patience == "5m"


@pytest.mark.parametrize(
    ("key", "value", "in_file", "in_service"),
    [
        ("knn.window", 50, False, False),
        ("nb.fading", 0.1, False, False),
        ("nb.text", "bernoulli", False, False),
        ("fields.numeric", ["x"], False, False),
        ("knn.k", 3, True, False),
        ("labels.patience", "5m", True, True),
    ],
)
def test_which_settings_may_change(key, value, in_file, in_service):
    model = "knn" if key.startswith("knn") else "nb"
    settings, config = saved(configured(model=model)), configured({key: value}, model=model)
    for from_file, allowed in ((True, in_file), (False, in_service)):
        if allowed:
            check(settings, config, from_file)
        else:
            with pytest.raises(UserError, match=f"learned with {key}"):
                check(settings, config, from_file)
