"""Hooks on blocks, and on their operators."""

import itertools
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, Self

from reglue.core.modes import state

_keys = itertools.count()


class HookHandle:
    """Removes a hook when ``detach`` is called, or at the end of a ``with`` block."""

    def __init__(self) -> None:
        self._hooks: Callable[[], OrderedDict[int, Any] | None] | None = None
        self._key = next(_keys)

    def attach(self, hooks_dict: OrderedDict[int, Any], hook: Callable[..., Any]) -> None:
        """Put ``hook`` into ``hooks_dict``."""
        if self._hooks is not None:
            raise AssertionError("This handle is attached to a hook already.")
        hooks_dict[self._key] = hook
        self._hooks = weakref.ref(hooks_dict)

    def detach(self) -> None:
        """Take the hook out again."""
        if self._hooks is not None and (hooks := self._hooks()) is not None:
            hooks.pop(self._key, None)

    def __getstate__(self) -> tuple[Any, int]:
        return self._hooks and self._hooks(), self._key

    def __setstate__(self, saved: tuple[Any, int]) -> None:
        hooks, self._key = saved
        self._hooks = None if hooks is None else weakref.ref(hooks)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, ptype: Any, value: Any, trace: Any) -> None:
        self.detach()


class OpHook:
    """The observer behind ``register_op_hook``."""

    def __init__(self, callback: Callable[..., Any], with_inputs: bool) -> None:
        self._callback, self._with_inputs = callback, with_inputs

    def __call__(self, call: Any, inputs: Sequence[Any], compute: Callable[[], list[Any]]) -> list[Any]:
        node = state.node
        outputs = compute()
        if node is not None:
            names = ["input0"] if call.op.name == "Activation" else call.input_names  # MXNet had no name for it
            seen = [(f"{node.name}_{name}", x) for name, x in zip(names, inputs) if self._with_inputs]
            for name, array in [*seen, *((entry.name, x) for entry, x in zip(node.outputs, outputs))]:
                self._callback(name.encode(), call.op.title.encode(), array)  # callbacks written for MXNet decode them
        return outputs
