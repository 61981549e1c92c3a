"""What int8 costs in accuracy: ResNet-18 with real weights on photographs, and the digits example.

Needs ``pip install huggingface_hub safetensors scikit-image scikit-learn``, and downloads timm/resnet18.a1_in1k.
"""

import argparse
import os
import runpy
from pathlib import Path

import numpy as np
import skimage.data
import skimage.transform
import sklearn.datasets

import mxnet as mx
from mxnet.contrib import quantization
from mxnet.gluon import nn
from reglue.backends import cpu, openvino

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket", "camera", "coins", "clock", "brick", "grass", "gravel")
MODES = ("none", "naive", "entropy")
BACKENDS = ["onnxruntime", *["openvino"] * openvino.is_installed()]


def resnet18():
    """timm's layers come in the order of ``resnet18_v1``'s."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    net = mx.gluon.model_zoo.vision.resnet18_v1()
    layers = {"conv1": net.features[0], "bn1": net.features[1], "fc": net.output}
    for stage in range(1, 5):
        for number, unit in enumerate(net.features[3 + stage]):
            body = [each for each in unit.body if not isinstance(each, nn.Activation)]
            names = ("conv1", "bn1", "conv2", "bn2", "downsample.0", "downsample.1")
            layers |= {f"layer{stage}.{number}.{n}": each for n, each in zip(names, [*body, *(unit.downsample or ())])}
    net.initialize()
    net(mx.nd.zeros((1, 3, 224, 224)))
    for name, layer in layers.items():
        for ours, parameter in layer._reg_params.items():
            parameter.set_data(weights.pop(f"{name}.{ {'gamma': 'weight', 'beta': 'bias'}.get(ours, ours) }"))
    assert all(name.endswith("num_batches_tracked") for name in weights), list(weights)
    return net


def crops(count, seed):
    """Squares of half to all of a photograph's shorter side, some mirrored."""
    photographs = [getattr(skimage.data, name)() for name in PHOTOGRAPHS] + sklearn.datasets.load_sample_images().images
    random, found = np.random.RandomState(seed), []
    for index in range(count):
        image = np.atleast_3d(photographs[index % len(photographs)])
        side = int(min(image.shape[:2]) * random.uniform(0.5, 1))
        top, left = (random.randint(size - side + 1) for size in image.shape[:2])
        crop = skimage.transform.resize(image[top : top + side, left : left + side], (224, 224))
        found.append(((crop[:, :: random.choice([1, -1])] - MEAN) / STD).transpose(2, 0, 1))
    return np.float32(found)


def batches(samples, size=8):
    return [mx.nd.array(samples[start : start + size]) for start in range(0, len(samples), size)]


def predict(net, samples):
    return np.concatenate([net(x).asnumpy() for x in batches(samples)])


def each_int8(net, calibration, samples):
    for mode in MODES:
        small = quantization.quantize_net_v2(net, calib_mode=mode, calib_data=batches(calibration))
        for backend in BACKENDS[: 1 if mode == "none" else None]:  # OpenVINO needs calibrated ranges
            small.optimize_for(batches(samples)[0], backend=backend)
            yield f"{mode:<8} {backend:<12}", predict(small, samples)


def photographs(count):
    net, samples = resnet18(), crops(count, seed=1)
    net.optimize_for(batches(samples)[0], backend="onnxruntime")
    want = predict(net, samples)
    confident = mx.nd.softmax(mx.nd.array(want)).asnumpy().max(1) > 0.5
    print(f"ResNet-18, {count} crops, of which float is confident on {confident.sum()}; 48 others calibrate")
    for label, got in each_int8(net, crops(48, seed=0), samples):
        agrees, error = got.argmax(1) == want.argmax(1), np.linalg.norm(got - want) / np.linalg.norm(want)
        print(f"  {label} top-1 agrees on {agrees[confident].mean():.1%} of those, {agrees.mean():.1%} of all;", end="")
        print(f" error of the scores {error:.1%}", flush=True)


def digits():
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/digits.py"))
    mx.random.seed(0)
    np.random.seed(0)
    (training, (images, labels)), net = example["split_digits"](), example["build"]()
    net.hybridize()
    example["train"](net, *training, 10)
    right = predict(net, images).argmax(1) == labels
    print(f"Digits, {len(labels)} held-out images: float is right on {right.mean():.2%}")
    for label, got in each_int8(net, training[0][:256], images):
        print(f"  {label} {(got.argmax(1) == labels).mean():.2%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--crops", type=int, default=240)
    count = parser.parse_args().crops
    print(f"Weights have {cpu.weight_bits()} bits on this CPU.")
    photographs(count)
    digits()
