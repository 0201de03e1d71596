"""A classifier service that learns as events arrive.

`NaiveBayes`, `WindowKNN`, `Blend` and `load` are imported on first use, which keeps the command
line quick to start.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamclf.estimators import Blend, NaiveBayes, WindowKNN, load

__all__ = ["Blend", "NaiveBayes", "WindowKNN", "load"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'streamclf' has no attribute {name!r}")
    from streamclf import estimators

    return getattr(estimators, name)


def __dir__() -> list[str]:
    return __all__
