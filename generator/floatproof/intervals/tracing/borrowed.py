"""Puts back what a reference changes in the user's tensors. A reference may run several times."""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from floatproof.intervals.tracing.calls import Call


class Borrowed:
    def __init__(self) -> None:
        self._own = WeakIdKeyDictionary()
        """The storages that the run has made, or has saved already."""
        self._saved: list[tuple[Any, Any]] = []
        self._gradients: dict[int, tuple[Any, Any]] = {}

    def before(self, call: Call) -> None:
        for tensor in call.tensors:
            # A parameter's gradient would otherwise be added to that of an earlier run.
            if tensor.requires_grad and tensor.is_leaf and id(tensor) not in self._gradients:
                self._gradients[id(tensor)], tensor.grad = (tensor, tensor.grad), None
        for storage in (tensor.untyped_storage() for tensor in call.written):
            if storage not in self._own:
                self._own[storage] = True
                self._saved.append((storage, storage.clone()))

    def after(self, call: Call, result: Any) -> None:
        given = [tensor.untyped_storage() for tensor in call.tensors]
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and not any(tensor.untyped_storage() is old for old in given):
                self._own[tensor.untyped_storage()] = True

    def give_back(self) -> None:
        for storage, contents in self._saved:
            storage[: contents.nbytes()].copy_(contents)
        for tensor, gradient in self._gradients.values():
            tensor.grad = gradient
