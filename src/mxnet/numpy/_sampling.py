"""What the samplers of ``np.random`` and ``npx.random`` share."""

from typing import Any

from mxnet._frontend.methods import NUMBERS
from mxnet.numpy._calls import call, number


def draw(name: str, parameters: dict[str, Any], size: Any, **settings: Any) -> Any:
    """Apply a sampler. A parameter that is a number is an attribute, and one that is an array is an input."""
    arrays = [each for each in parameters.values() if each is not None and not isinstance(each, NUMBERS)]
    attrs = {key: number(each) if isinstance(each, NUMBERS) else None for key, each in parameters.items()}
    if size is None and settings.get("out") is not None:
        size = settings["out"].shape
    return call(
        f"_npi_{name}", *arrays, size=None if isinstance(size, tuple) and not size else size, **attrs, **settings
    )
