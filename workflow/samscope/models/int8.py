"""Quantisation of an OpenVINO encoder's large linear layers to 8 bits.

A layer's inputs share one scale, so a few wide channels would cost the rest their resolution.
SmoothQuant (Xiao et al., 2023) moves a part of each channel's width into the weights.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Values: TypeAlias = NDArray[Any]

_LEAST_CHANNELS = 256
_TOKENS_PER_IMAGE = 64
# How much of each channel's width goes into the weights.
_STRENGTHS = (0.4, 0.6, 0.8)


@dataclass(frozen=True)
class Inputs:
    """What a layer was given: a sample of (N, channels) tokens, and each channel's extremes."""

    tokens: Values
    low: Values
    high: Values


@dataclass(frozen=True)
class Int8Linear:
    """A linear layer with int8 weights, which takes `x * gain + offset` as a byte."""

    gain: Values
    offset: Values
    weights: Values
    scales: Values
    bias: Values

    def __call__(self, tokens: Values) -> Values:
        codes = np.rint(tokens * self.gain + self.offset).clip(0, 255)
        return np.asarray(codes @ (self.weights * self.scales).T + self.bias)


def quantise(graph: Any, run: Callable[[list[Any]], Iterable[tuple[Values, ...]]]) -> None:
    """Replace the large linear layers of an OpenVINO model, in place.

    `run` computes some of the model's values, for each of the images that calibrate it.
    """
    ops = import_module("openvino.opset13")
    layers = [node for node in graph.get_ordered_ops() if _is_large_linear(node)]
    rng, probes = np.random.default_rng(0), []
    for layer in layers:
        tokens = ops.reshape(_input(layer), [-1, _weights(layer).shape[1]], False)
        sample = rng.integers(tokens.get_output_shape(0)[0], size=_TOKENS_PER_IMAGE)
        probes += [ops.gather(tokens, sample, 0), ops.reduce_min(tokens, 0)]
        probes += [ops.reduce_max(tokens, 0)]
    found = zip(*run([probe.output(0) for probe in probes]), strict=True) if probes else iter(())
    for layer, tokens, lows, highs in zip(layers, found, found, found, strict=True):
        seen = Inputs(np.concatenate(tokens), np.min(lows, axis=0), np.max(highs, axis=0))
        fitted = fit_layer(_weights(layer), seen)
        bias = fitted.bias + layer.input_value(1).get_node().get_data().ravel()
        zero, top = np.float32(0), np.float32(255)
        scaled = ops.add(ops.multiply(_input(layer), fitted.gain), fitted.offset)
        codes = ops.fake_quantize(scaled, zero, top, zero, top, 256)
        weights = ops.multiply(ops.convert(ops.constant(fitted.weights), "f32"), fitted.scales)
        layer.output(0).replace(ops.add(ops.matmul(codes, weights, False, True), bias).output(0))


def _is_large_linear(node: Any) -> bool:
    """Tell whether a node adds a bias to a product with a large constant matrix."""
    sources = [each.get_node() for each in node.input_values()]
    if [each.get_type_name() for each in (node, *sources)] != ["Add", "MatMul", "Constant"]:
        return False
    matrix = sources[0].input_value(1).get_node()
    if matrix.get_type_name() != "Constant" or not sources[0].get_attributes()["transpose_b"]:
        return False
    return len(shape := matrix.get_output_shape(0)) == 2 and min(shape) >= _LEAST_CHANNELS


def _input(layer: Any) -> Any:
    return layer.input_value(0).get_node().input_value(0)


def _weights(layer: Any) -> Values:
    return np.asarray(layer.input_value(0).get_node().input_value(1).get_node().get_data())


def fit_layer(weights: Values, seen: Inputs) -> Int8Linear:
    """Quantise (outputs, channels) weights, at the strength that best keeps the layer's outputs."""
    exact = seen.tokens @ weights.T
    layers = (_smoothed(weights, seen, strength) for strength in _STRENGTHS)
    return min(layers, key=lambda layer: float(np.square(layer(seen.tokens) - exact).sum()))


def _smoothed(weights: Values, seen: Inputs, strength: float) -> Int8Linear:
    widths = (seen.high - seen.low).clip(min=1e-4)
    spans = widths**strength / np.abs(weights).max(axis=0).clip(min=1e-6) ** (1 - strength)
    gain = 255 / (spans * (widths / spans).max())
    offset = 127.5 - gain * (seen.high + seen.low) / 2
    scaled = weights / gain
    scales = np.abs(scaled).max(axis=1, keepdims=True).clip(min=1e-12) / 127
    rounded = np.rint(scaled / scales).astype(np.int8)
    # The mean token comes out exactly, so rounding the weights shifts no output.
    mean = seen.tokens.mean(axis=0)
    bias = weights @ mean - (rounded * scales) @ (mean * gain + offset)
    return Int8Linear(gain, offset, rounded, scales, bias)
