import pytest

from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.errors import UserError
from tests.support import configured


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved.state.facts.update(records={}),
        lambda saved: saved.settings.update(all=1),
    ],
    ids=["a count", "the settings"],
)
def test_a_fact_of_the_wrong_type_is_refused_on_opening(damage):
    saved = Engine(configured({"model": "nb"})).snapshot({})
    damage(saved)
    with pytest.raises(UserError, match="is damaged"):
        Engine.restore(saved, Config(), adopt=True)
