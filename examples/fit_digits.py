"""Fit the demo's CNN to scikit-learn's handwritten digits, with numpy alone.

Writes digits.onnx, calibration.npz and evaluation.npz to examples/generated/, or to the folder
given. The digits are the UCI set of Alpaydin and Kaynak (CC BY 4.0), which scikit-learn ships.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits

TRAINING_ROWS, CALIBRATION_ROWS, BATCH = 1024, 256, 32
WEIGHTS = {  # [kernel height, kernel width, input channels, output channels]
    "conv1": (3, 3, 1, 64),
    "conv2": (3, 3, 64, 128),
    "conv3": (3, 3, 128, 128),
    "conv4": (1, 1, 128, 256),
    "classifier": (1, 1, 256, 10),
}

# Each layer takes [batch, height, width, channels], and returns its output and a function from
# the gradient of that output to the gradient of its input.


def conv(x, name, parameters, gradients):
    weight, (batch, height, width, _) = parameters[f"{name}.weight"], x.shape
    side, margin = len(weight), len(weight) // 2

    def patches(maps):
        padded = np.pad(maps, [(0, 0), (margin, margin), (margin, margin), (0, 0)])
        windows = sliding_window_view(padded, (side, side), axis=(1, 2))
        return windows.transpose(0, 1, 2, 4, 5, 3).reshape(batch * height * width, -1)

    def backward(dy):
        rows = dy.reshape(len(inputs), -1)
        gradients[f"{name}.weight"] = (inputs.T @ rows).reshape(weight.shape)
        gradients[f"{name}.bias"] = rows.sum(axis=0)
        flipped = weight[::-1, ::-1].transpose(0, 1, 3, 2).reshape(-1, x.shape[-1])
        return (patches(dy) @ flipped).reshape(x.shape)

    inputs = patches(x)
    y = inputs @ weight.reshape(-1, weight.shape[-1]) + parameters[f"{name}.bias"]
    return y.reshape(batch, height, width, -1), backward


def relu(x):
    return np.maximum(x, 0), lambda dy: dy * (x > 0)


def pool(x, reduce):
    """Halve the height and width with np.max or np.mean."""
    batch, height, width, channels = x.shape
    blocks = x.reshape(batch, height // 2, 2, width // 2, 2, channels)
    y = reduce(blocks, axis=(2, 4), keepdims=True)
    share = blocks == y if reduce is np.max else np.full_like(blocks, 0.25)
    return y[:, :, 0, :, 0], lambda dy: (dy.reshape(y.shape) * share).reshape(x.shape)


def forward(images, parameters, gradients):
    """The logits, and each layer's backward function."""
    x, backwards = images.transpose(0, 2, 3, 1), []
    # Pooling the last 2 x 2 map is the global average.
    for name, reduce in zip(WEIGHTS, (None, np.max, np.mean, np.mean, None), strict=True):
        x, backward = conv(x, name, parameters, gradients)
        backwards.append(backward)
        if name != "classifier":
            x, backward = relu(x)
            backwards.append(backward)
        if reduce:
            x, backward = pool(x, reduce)
            backwards.append(backward)
    return x[:, 0, 0], backwards


def fit(images, labels, epochs, random):
    """Adam (Kingma and Ba, 2015) on the cross-entropy, with a rate that falls to zero."""
    parameters, gradients = {}, {}
    for name, shape in WEIGHTS.items():
        spread = np.sqrt(2 / np.prod(shape[:-1]))
        parameters[f"{name}.weight"] = random.normal(0, spread, shape).astype(np.float32)
        parameters[f"{name}.bias"] = np.zeros(shape[-1], np.float32)
    mean, square = dict.fromkeys(parameters, 0), dict.fromkeys(parameters, 0)
    batches = np.reshape([random.permutation(len(images)) for _ in range(epochs)], (-1, BATCH))
    for step, rows in enumerate(batches, start=1):
        logits, backwards = forward(images[rows], parameters, gradients)
        gradient = np.exp(logits - logits.max(axis=1, keepdims=True))
        gradient /= gradient.sum(axis=1, keepdims=True)
        gradient[np.arange(BATCH), labels[rows]] -= 1
        gradient = gradient[:, None, None] / BATCH
        for backward in reversed(backwards):
            gradient = backward(gradient)
        rate = 0.003 * (1 - step / len(batches)) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for name, gradient in gradients.items():
            mean[name] = 0.9 * mean[name] + 0.1 * gradient
            square[name] = 0.999 * square[name] + 0.001 * gradient**2
            parameters[name] -= rate * mean[name] / (np.sqrt(square[name]) + 1e-8)
    return parameters


def to_onnx(parameters):
    nodes = []

    def add(op_type, name, *, output=None, **attributes):
        source = nodes[-1].output[0] if nodes else "image"
        weights = [f"{name}.weight", f"{name}.bias"] if name in WEIGHTS else []
        outputs = [output or f"{name}.output"]
        nodes.append(helper.make_node(op_type, [source, *weights], outputs, name, **attributes))

    def add_conv(number):
        side = WEIGHTS[f"conv{number}"][0]
        add("Conv", f"conv{number}", kernel_shape=[side] * 2, pads=[side // 2] * 4)
        add("Relu", f"relu{number}")

    add_conv(1)
    add_conv(2)
    add("MaxPool", "max_pool", kernel_shape=[2, 2], strides=[2, 2])
    add_conv(3)
    add("AveragePool", "average_pool", kernel_shape=[2, 2], strides=[2, 2])
    add_conv(4)
    add("GlobalAveragePool", "global_pool")
    add("Flatten", "flatten")
    add("Gemm", "classifier", output="logits", transB=1)

    arrays = {k: v.transpose(3, 2, 0, 1) if v.ndim == 4 else v for k, v in parameters.items()}
    arrays["classifier.weight"] = arrays["classifier.weight"][:, :, 0, 0]
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 1, 8, 8])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent / "generated")
    parser.add_argument("--epochs", type=int, default=8)
    arguments = parser.parse_args()

    random, digits = np.random.default_rng(0), load_digits()
    order = random.permutation(len(digits.target))
    images, labels = (digits.images[order, None] / 16).astype(np.float32), digits.target[order]
    training, held_out = slice(TRAINING_ROWS), slice(TRAINING_ROWS, None)
    parameters = fit(images[training], labels[training], arguments.epochs, random)

    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in (("calibration", slice(CALIBRATION_ROWS)), ("evaluation", held_out)):
        np.savez(folder / f"{name}.npz", image=images[rows], label=labels[rows])
    onnx.save(to_onnx(parameters), folder / "digits.onnx")
    correct = forward(images[held_out], parameters, {})[0].argmax(axis=1) == labels[held_out]
    print(f"Wrote {folder / 'digits.onnx'}: {correct.mean():.1%} of held-out digits are right.")


if __name__ == "__main__":
    main()
