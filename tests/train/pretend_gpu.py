"""A CPU that keeps a GPU's rules, so that the CUDA paths are tested where there is none.

Tensors sent to ``cuda`` stay in main memory with a mark on their storage. They cannot meet unmarked ones or become
NumPy arrays. A graph notes each operator with the very tensors and numbers that it was given, refuses whatever would
wait for the device, and replays into the same memory. Streams do nothing, so no race between them shows here, and
neither do CUDA's own kernels or speed.
"""

import contextlib
import math
from types import SimpleNamespace
from unittest import mock

import torch
import torch._dynamo  # On import it notes what it finds in torch, which must not be the pretence.
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
CARD = SimpleNamespace(name="a pretend GPU", major=9, minor=0, total_memory=2**31)
_WAITING = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)
_COPYING = ("copy_", "__setitem__")
_capturing = []
_state = SimpleNamespace(sync_debug=0)


def _on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "pretend", False)


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor) and leaf.layout == torch.strided]


def _mark(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().pretend = True
    return result


def _wait(what):
    if _capturing:
        raise RuntimeError(f"operation not permitted when stream is capturing: {what}")
    if _state.sync_debug == "error":
        raise RuntimeError(f"called a synchronizing CUDA operation: {what}")


def _destination(*args, **kwargs):
    device, *rest = torch._C._nn._parse_to(*args, **kwargs)
    return GPU if any(map(_on_gpu, _tensors(args))) else device, *rest


def _move(tensor, device, dtype=None, layout=None, copy=False):
    to_gpu = _on_gpu(tensor) if device is None else device.type == "cuda"
    if crossing := to_gpu != _on_gpu(tensor):
        _wait("a copy between the host and the device")
    moved = tensor.to(
        dtype or tensor.dtype, copy=copy or crossing, memory_format=layout or torch.preserve_format
    )
    return _mark(moved) if to_gpu else moved


class _Devices(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        tensors = _tensors(args, kwargs)
        on_gpu = any(map(_on_gpu, tensors))
        if name == "__get__" and on_gpu:
            answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
            if func.__self__.__name__ in answers:
                return answers[func.__self__.__name__]
        if func is Tensor.pin_memory:
            return args[0]
        if func is Tensor.cpu:
            return _move(args[0], CPU)
        if func is Tensor.to and not args[0].is_meta:
            copy = kwargs.pop("copy", False)
            device, dtype, _, layout = _destination(*args[1:], **kwargs)
            return _move(args[0], device, dtype, layout, copy)
        if func is torch._C._nn._parse_to:
            return _destination(*args, **kwargs)
        if on_gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if on_gpu and name in ("tolist", "item"):
            _wait(name)
        if name == "mm" and "out_dtype" in kwargs:  # Only CUDA has it.
            return _mark(torch.mm(*(x.to(kwargs["out_dtype"]) for x in args)))
        if kwargs.get("device") is not None:
            if on_gpu := torch.device(kwargs["device"]).type == "cuda":
                kwargs["device"] = CPU
                if name in ("tensor", "as_tensor"):
                    return _move(func(*args, **kwargs), GPU)
        elif on_gpu and any(x.ndim and not _on_gpu(x) for x in tensors):
            _wait(f"{name} with a tensor on the host")
            if name in _COPYING or (name == "__getitem__" and _on_gpu(args[0])):
                on_gpu = _on_gpu(args[0])
            elif name not in ("__set__", "_has_compatible_shallow_copy_type"):
                raise RuntimeError(f"{name} expected all tensors to be on the same device")
        if on_gpu and kwargs.get("generator"):
            raise RuntimeError(f"{name} was given the host's generator")
        if on_gpu and func is torch.empty and math.prod(tree_leaves(args)) > CARD.total_memory:
            raise torch.OutOfMemoryError("CUDA out of memory")
        result = func(*args, **kwargs)
        return _mark(result) if on_gpu else result


class _Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if any(tag in func.tags for tag in _WAITING) and func is not torch.ops.aten.index.Tensor:
            _wait(func)
        result = func(*args, **kwargs or {})
        if func.namespace == "aten" and not func.is_view and torch.Tag.inplace_view not in func.tags:
            # Aliases keep the memory and shape of this moment, whatever becomes of the tensors.
            self.calls.append((func, *tree_map_only(Tensor, lambda x: x.data, (args, kwargs or {}, result))))
        return result

    def replay(self):
        with torch._C.DisableTorchFunction(), torch.no_grad():
            for func, args, kwargs, result in self.calls:
                for old, new in zip(_tensors(result), _tensors(func(*args, **kwargs)), strict=True):
                    old.copy_(new)


@contextlib.contextmanager
def _capture(graph, pool=None, stream=None):
    _capturing.append(graph)
    try:
        with graph:
            yield
    finally:
        _capturing.pop()


@contextlib.contextmanager
def pretend_gpu():
    autocast, group = torch.autocast, torch._C._group_tensors_by_device_and_dtype

    def group_by_device(lists, *args):
        device = lists[0][0].device
        return {(device, dtype): tensors for (_, dtype), tensors in group(lists, *args).items()}

    stream = SimpleNamespace(wait_stream=lambda other: None, is_capturing=lambda: bool(_capturing))
    cuda = {
        "is_available": lambda: True,
        "_lazy_init": lambda: None,
        "device_count": lambda: 1,
        "get_arch_list": lambda: ["sm_90"],
        "current_device": lambda: 0,
        "set_device": lambda device: None,
        "device": contextlib.nullcontext,
        "synchronize": lambda device=None: _wait("synchronize"),
        "empty_cache": lambda: None,
        "get_sync_debug_mode": lambda: _state.sync_debug,
        "set_sync_debug_mode": lambda mode: setattr(_state, "sync_debug", mode),
        "get_device_capability": lambda device=None: (CARD.major, CARD.minor),
        "get_device_properties": lambda device=None: CARD,
        "mem_get_info": lambda device=None: (CARD.total_memory, CARD.total_memory),
        "Stream": lambda device=None: stream,
        "current_stream": lambda device=None: stream,
        "set_stream": lambda stream: None,
        "stream": contextlib.nullcontext,
        "graph_pool_handle": object,
        "CUDAGraph": _Graph,
        "graph": _capture,
        "is_current_stream_capturing": stream.is_capturing,
    }
    with (
        mock.patch.multiple(torch.cuda, **cuda),
        mock.patch.object(torch._C, "_group_tensors_by_device_and_dtype", group_by_device),
        mock.patch.object(Tensor, "record_stream"),
        mock.patch.object(torch.accelerator, "current_stream", cuda["current_stream"]),
        mock.patch.object(torch, "autocast", lambda _, *args, **kwargs: autocast("cpu", *args, **kwargs)),
        _Devices(),
    ):
        yield
