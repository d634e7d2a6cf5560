"""One ONNX graph for the mean of several members' probabilities.

Tracing a network takes far longer than copying its graph, so folds that differ only in their weights share a trace.
"""

import copy
import logging
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike
from onnx import compose, helper, numpy_helper
from torch import Tensor, nn

from cxrprep.cache import Recipe
from cxrprep.manifests.errors import InputError
from cxrprep.train.evaluation.recalibration import MARGIN, Recalibration
from cxrprep.train.inference.adjustments import UNADJUSTED, Adjustments

OUTPUT, POSITIVE = "probabilities", "positive"


def mean_graph(
    modules: Iterable[nn.Module],
    recipes: Sequence[Recipe],
    classes: int,
    adjustments: Adjustments = UNADJUSTED,
) -> onnx.ModelProto:
    """Return a model from a batch of each feature, as it is cached, to float32 (batch, classes).

    With thresholds it has a second output of the same shape, which is true where a class is called positive.
    """
    rng = np.random.default_rng(0)
    example = tuple(torch.from_numpy(_example(recipe, rng)) for recipe in recipes)
    inputs = [
        helper.make_tensor_value_info(
            r.feature, helper.np_dtype_to_tensor_dtype(np.dtype(r.dtype)), ["batch", *r.shape]
        )
        for r in recipes
    ]
    output = helper.make_tensor_value_info(OUTPUT, onnx.TensorProto.FLOAT, ["batch", classes])
    model = helper.make_model(helper.make_graph([], "cxrprep", inputs, [output]), producer_name="cxrprep")
    traced, means = None, []
    for number, module in enumerate(modules):
        if traced is None or not _differ_in_weights_only(traced, module, example):
            try:
                traced, trace = module, _trace(module, example)
            except torch.onnx.OnnxExporterError as error:
                cause = str(error.__cause__ or error).strip().partition("\n")[0]
                raise InputError(
                    f"PyTorch cannot turn this network into ONNX ({cause}). Give --format safetensors."
                ) from error
        member = _with_weights(trace.graph, module.state_dict())
        compose.add_prefix_graph(member, f"model{number}/", inplace=True)
        means.append(f"model{number}")
        feeds = [
            helper.make_node("Identity", [a.name], [b.name])
            for a, b in zip(inputs, member.input, strict=True)
        ]
        cast = helper.make_node("Cast", [member.output[0].name], means[-1:], to=onnx.TensorProto.FLOAT)
        model.graph.node.extend([*feeds, *member.node, cast])
        model.graph.initializer.extend(member.initializer)
    scores = "scores" if adjustments.recalibration else OUTPUT
    model.graph.node.append(helper.make_node("Mean", means, [scores]))
    if adjustments.recalibration:
        model.graph.node.extend(_recalibrated(scores, adjustments.recalibration))
    if adjustments.thresholds is not None:
        compare = helper.make_node("GreaterOrEqual", [scores, "thresholds"], [POSITIVE])
        model.graph.node.extend([_constant("thresholds", adjustments.thresholds), compare])
        model.graph.output.append(
            helper.make_tensor_value_info(POSITIVE, onnx.TensorProto.BOOL, ["batch", classes])
        )
    model.ir_version = trace.ir_version
    del model.opset_import[:]
    model.opset_import.extend(trace.opset_import)
    return model


def _constant(name: str, values: ArrayLike) -> onnx.NodeProto:
    """Return a node, so that the graph's initialisers stay the members' weights alone."""
    return helper.make_node(
        "Constant", [], [name], value=numpy_helper.from_array(np.asarray(values, np.float32))
    )


def _recalibrated(scores: str, recalibration: Recalibration) -> list[onnx.NodeProto]:
    """Return the nodes that do what calling ``recalibration`` does."""
    constants: dict[str, ArrayLike] = {
        "least": MARGIN,
        "most": 1 - MARGIN,
        "one": 1,
        "slopes": recalibration.slopes,
        "intercepts": recalibration.intercepts,
    }
    steps = [
        ("Clip", [scores, "least", "most"], "clipped"),
        ("Sub", ["one", "clipped"], "rest"),
        ("Div", ["clipped", "rest"], "odds"),
        ("Log", ["odds"], "logits"),
        ("Mul", ["logits", "slopes"], "scaled"),
        ("Add", ["scaled", "intercepts"], "shifted"),
        ("Neg", ["shifted"], "negated"),
        ("Softplus", ["negated"], "surprise"),
        ("Neg", ["surprise"], "log_expit"),
        ("Exp" if recalibration.multi_label else "Softmax", ["log_expit"], OUTPUT),
    ]
    return [_constant(name, values) for name, values in constants.items()] + [
        helper.make_node(operator, inputs, [output]) for operator, inputs, output in steps
    ]


def _example(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    shape = (2, *recipe.shape)
    values = rng.integers(256, size=shape) if recipe.dtype == "uint8" else rng.normal(0, 0.01, shape)
    return values.astype(recipe.dtype)


def _trace(module: nn.Module, example: tuple[Tensor, ...]) -> onnx.ModelProto:
    """Return a module's graph, whose inputs are the features and then the weights."""
    shapes, batch = torch.export.ShapesCollection(), torch.export.Dim("batch")
    for tensor in example:
        shapes[tensor] = {0: batch}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    # The exporter warns of its own deprecations, which a user cannot mend.
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            example,
            dynamic_shapes=shapes.dynamic_shapes(module, example),
            optimize=False,
            verbose=False,
        )
        assert program is not None
        graph = program.model.graph
        for name in [name for name in module.state_dict() if name in graph.initializers]:
            # As inputs, the weights stay whole and keep their names while the rest is optimised.
            weight = graph.initializers.pop(name)
            weight.const_value = None
            graph.inputs.append(weight)
        program.optimize()
    trace = program.model_proto
    for node in trace.graph.node:
        del node.metadata_props[:]  # Stack traces, with this machine's paths.
    return trace


@torch.no_grad()
def _differ_in_weights_only(traced: nn.Module, module: nn.Module, example: tuple[Tensor, ...]) -> bool:
    old, new = traced.state_dict(), module.state_dict(keep_vars=True)
    if old.keys() != new.keys() or any(old[name].shape != new[name].shape for name in old):
        return False
    return torch.equal(torch.func.functional_call(traced, new, example), module(*example))


def _with_weights(graph: onnx.GraphProto, weights: dict[str, Tensor]) -> onnx.GraphProto:
    graph = copy.deepcopy(graph)
    for given in [given for given in graph.input if given.name in weights]:
        graph.initializer.append(numpy_helper.from_array(weights[given.name].numpy(), given.name))
        graph.input.remove(given)
    return graph
