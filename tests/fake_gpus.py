"""Stand-ins for two graphics cards: CPU tensors that report a card and keep to its rules."""

from collections import Counter

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CPU = torch.device("cpu")
_READS = {"item", "tolist", "__float__", "__int__", "__bool__", "__index__", "nonzero", "unique", "equal"}
_MAY_MIX = {"copy_", "__getitem__", "__setitem__", "_has_compatible_shallow_copy_type"}


def place(tensor):
    """Views share their storage, and so their place."""
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return place(torch._C._functorch.get_unwrapped(tensor))
    with torch._C.DisableTorchFunction():
        return tensor.device if tensor.is_meta else getattr(tensor.untyped_storage(), "gpu", CPU)


def _put(tensor, gpu):
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return _put(torch._C._functorch.get_unwrapped(tensor), gpu)
    if gpu.type == "mps" and tensor.dtype == torch.float64:
        raise TypeError("mps has no float64")
    tensor.untyped_storage().gpu = gpu
    return None


def _is_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value in ("cpu", "meta"))


class FakeGPUs(TorchFunctionMode):
    """Refuses mixed devices, NumPy views of a card, and float64 on "mps". It holds for one thread.

    `counts` has the "reads" that wait for a card, and the "uploads" to each card.
    """

    def __init__(self, counts: Counter):
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        own = place(tensors[0]) if tensors else CPU
        if name == "device" and tensors:
            return own
        if name in ("is_cpu", "is_cuda", "is_mps"):
            return own.type == name[3:]
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        if name in ("numpy", "__array__") and own != CPU:
            raise TypeError(f"a tensor on {own} has no NumPy view")
        if name in ("to", "cpu"):
            return self._moved(own, *args, **kwargs | ({"device": CPU} if name == "cpu" else {}))

        places = {place(tensor) for tensor in tensors if tensor.ndim or place(tensor) != CPU}
        target = next((each for each in places if each != CPU), CPU)
        if name in _MAY_MIX and len(places) > 1:
            if name != "copy_" and own == CPU:
                raise RuntimeError(f"{name} on the CPU got a tensor on {target}")
            self._count(own)
            target = own
        elif len(places) > 1:
            raise RuntimeError(f"{name} got tensors on {sorted(map(str, places))}")
        masked = name in ("__getitem__", "__setitem__") and any(
            isinstance(index, Tensor) and index.dtype == torch.bool for index in tree_leaves(args[1])
        )
        if own != CPU and (name in _READS or masked):
            self._count(CPU)
        if (named := kwargs.get("device")) is not None and torch.device(named).type != "meta":
            target, kwargs["device"] = torch.device(named), CPU
            if name in ("as_tensor", "tensor", "asarray") and target != own:
                self._count(target)
                return self._placed(function(*args, **kwargs).clone(), target)
        return self._placed(function(*args, **kwargs), target)

    def _moved(self, own, tensor, *args, **kwargs):
        target = kwargs.get("device") or next(
            (
                place(a) if isinstance(a, Tensor) else a
                for a in args
                if isinstance(a, Tensor) or _is_device(a)
            ),
            own,
        )
        target = torch.device(target)
        if target.type == "meta":
            return tensor.to(*args, **kwargs)
        args, kwargs = tree_map(lambda value: CPU if _is_device(value) else value, (args, kwargs))
        if target != own:
            self._count(target)
            kwargs["copy"] = True
        return self._placed(tensor.to(*args, **kwargs), target)

    def _count(self, target):
        self.counts["reads" if target == CPU else ("uploads", target.index)] += 1

    def _placed(self, result, gpu):
        for leaf in tree_leaves(result) if gpu != CPU else ():
            if isinstance(leaf, Tensor):
                _put(leaf, gpu)
        return result
