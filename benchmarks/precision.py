"""Whether the fast path trains as well as float32 eager: both on the same folds of real images, then compared.

``python -m benchmarks.precision OUT OPTION...`` takes the options of ``cxrtrain run``.
"""

import contextlib
from pathlib import Path

import click
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from cxrprep.cli.train import main as cxrtrain
from cxrprep.train.fitting.device import choose_device
from cxrprep.train.fitting.hardware import working_dtype

aten = torch.ops.aten
_PRODUCTS = (aten.convolution, aten.convolution_backward, aten.mm, aten.addmm, aten.bmm)


class TensorCores(TorchDispatchMode):
    """Multiplies as tensor cores do: bfloat16 in and out, with float32 sums. A CPU without bfloat16 is far slower."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket not in _PRODUCTS or args[0].dtype != torch.bfloat16:
            return func(*args, **kwargs or {})
        result = func(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs or {})
        return tree_map_only(torch.Tensor, torch.Tensor.bfloat16, result)


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("out", type=click.Path(path_type=Path))
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def main(out: Path, options: tuple[str, ...]) -> None:
    def train(name: str, *settings: str) -> str:
        arguments = [*options, f"--out={out / name}", *(f"--set={each}" for each in settings)]
        cxrtrain(["run", *arguments], standalone_mode=False)
        return str(out / name)

    native = working_dtype("auto", choose_device("auto")) != torch.float32
    with contextlib.nullcontext() if native else TensorCores():
        fast = train("fast") if native else train("emulated", "precision=bfloat16")
    cxrtrain(["compare", train("float32", "precision=float32", "compile=never"), fast])


if __name__ == "__main__":
    main()
