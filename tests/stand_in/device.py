"""A stand-in for a GPU: tensors that keep their numbers on the CPU, and are held to CUDA's rules.

It finds tensors left on the wrong device, and counts the kernels that would be launched and the times that
the host would wait. It draws from the CPU's random stream, so results must equal the CPU's. It cannot show
CUDA's own rounding, speed or memory, and code under ``device.type == "cuda"`` does not run.

:func:`install` changes the process for good, so call it only in one that is started for the purpose.
"""

from collections import Counter
from contextlib import nullcontext
from functools import cache, partial

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "standin"
launches, waits = Counter(), Counter()
"""By the operator's name."""

_FACTORIES = (
    *("empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step", "linspace"),
    *("logspace", "eye", "eye.m", "randperm", "tril_indices", "triu_indices"),
)
_FREE = ("empty", "new_empty", "_unsafe_view", "_local_scalar_dense")
_CHECKED_ON_HOST = {"_linalg_check_errors", "_linalg_eigh", "_linalg_svd", "linalg_lstsq", "linalg_pinv"}
_PRODUCTS = {"mm", "bmm", "mv", "dot", "addmm", "addmv", "baddbmm"}
_TAKE_HOST_SCALARS = ("fill", "masked_fill", "index_fill", "where", "floor_divide", "_foreach_")
_kernels = []


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        # A sparse matrix passes for a dense one outside, which is enough for products.
        dense = held.layout == torch.strided
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()} if dense else {}
        # A view that is taken in inference mode is an inference tensor only if its base is.
        usual = held.is_inference() == torch.is_inference_mode_enabled()
        with nullcontext() if usual else torch.inference_mode(held.is_inference()):
            self = cls._make_wrapper_subclass(cls, held.shape, dtype=held.dtype, device=_place(), **layout)
        self.held = held
        return self

    def __repr__(self):
        return f"{NAME} {self.held}"

    def __format__(self, spec):
        return format(self.item(), spec)

    def __deepcopy__(self, memo):
        twin = self.detach().clone().requires_grad_(self.requires_grad)
        vars(twin).update(vars(self) | {"held": twin.held})
        return twin

    def tolist(self):
        return self.detach().cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {NAME}:0 device type tensor to numpy. Use Tensor.cpu() first.")
        return self.detach().cpu().numpy()

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        kwargs, host = kwargs or {}, []
        inner, options = _opened(args, host), {name: _opened(value, host) for name, value in kwargs.items()}
        name, launched, waited, reshapes = _traits(operator)
        leaving = kwargs.get("device") is not None and kwargs["device"].type != NAME
        if "device" in options:
            options["device"] = torch.device("cpu")
        _enforce(operator, args, kwargs, host)
        if name in ("copy_", "_to_copy"):
            waited = (leaving or bool(host)) and not (kwargs.get("non_blocking") or any(args[2:]))
        elif name.lstrip("_").startswith(("index_put", "unsafe_index")) or name == "index":
            waited = any(
                _is_host(index) or index.dtype == torch.bool for index in args[1] if index is not None
            )
        elif name == "repeat_interleave":
            waited = kwargs.get("output_size") is None
        launches[name] += launched
        waits[name] += waited
        result = operator(*inner, **options)
        if leaving or result is None:
            return result
        if reshapes or "out" in kwargs:
            return return_and_correct_aliasing(operator, args, kwargs, _wrapped(result))
        return args[0] if name.endswith("_") else _wrapped(result)


@cache
def _place():
    return torch.device(NAME, 0)


def _is_host(value):
    return isinstance(value, torch.Tensor) and not isinstance(value, DeviceTensor)


def _opened(value, host):
    """With the numbers in place of each device tensor. Any others are added to ``host``."""
    if isinstance(value, DeviceTensor):
        return value.held
    if isinstance(value, (list, tuple)):
        return [_opened(part, host) for part in value]
    if isinstance(value, torch.Tensor):
        host.append(value)
    return value


def _wrapped(value):
    if isinstance(value, (list, tuple)):
        return type(value)(map(_wrapped, value))
    return DeviceTensor(value) if isinstance(value, torch.Tensor) else value


@cache
def _traits(operator):
    """Its name; and whether it launches a kernel, makes the host wait, and changes a shape in place."""
    name = operator.overloadpacket.__name__
    needed = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}.intersection(operator.tags)
    launched = not (operator.is_view or name.startswith(_FREE))
    return name, launched, bool(needed) or name in _CHECKED_ON_HOST, torch.Tag.inplace_view in operator.tags


def _enforce(operator, args, kwargs, host):
    """Raise where CUDA would."""
    name = _traits(operator)[0]
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{operator} on a GPU cannot draw from a generator of the CPU.")
    if name in _PRODUCTS and not args[0].is_floating_point():
        raise RuntimeError(f"CUDA has no {operator} for {args[0].dtype}.")
    if not host or name == "copy_":
        return
    if name == "index" or "index_put" in name:  # Only the indices, and a single value, may be the host's.
        allowed = not _is_host(args[0]) and not any(_is_host(value) and value.dim() for value in args[2:3])
    else:
        scalars = torch.Tag.pointwise in operator.tags or name.startswith(_TAKE_HOST_SCALARS)
        written = name.endswith("_") and _is_host(args[0])
        allowed = scalars and not written and not any(tensor.dim() for tensor in host)
    if not allowed:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {operator} mixes two.")


def _create(operator, *args, **kwargs):
    name, launched, *_ = _traits(operator)
    launches[name] += launched
    return DeviceTensor(operator(*args, **kwargs | {"device": "cpu"}))


def _upload(source, target, non_blocking=False):
    waits["copy_"] += 1
    target.held.copy_(source)
    return target


def _sparse(make, *args, **kwargs):
    """cuSPARSE needs what torch's invariants say: in each row, sorted columns that do not repeat."""
    if not isinstance(args[0], DeviceTensor):
        return make(*args, **kwargs)
    return DeviceTensor(make(*_opened(args, []), **kwargs | {"device": "cpu", "check_invariants": True}))


def reset():
    launches.clear()
    waits.clear()


def install():
    """Register the device, and return it."""
    _setup_privateuseone_for_python_backend(NAME)
    library = torch.library.Library("aten", "IMPL")
    _kernels.append(library)  # They last only as long as it does.
    # Operators with a tensor among their arguments reach the class. Those that make one from nothing, and
    # torch.tensor's own copy, come here.
    for name in _FACTORIES:
        packet, _, overload = name.partition(".")
        operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
        library.impl(name, partial(_create, operator), "PrivateUse1")
    library.impl("_copy_from", _upload, "PrivateUse1")
    torch.sparse_csr_tensor = partial(_sparse, torch.sparse_csr_tensor)
    torch.autograd.set_multithreading_enabled(False)  # The backend has no thread of its own.
    return _place()
