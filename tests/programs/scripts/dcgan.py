"""DCGAN on 16x16 blobs: transposed convolutions, batch norm and two trainers taking turns."""

import argparse
import json

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

BATCH, LATENT, SIDE = 8, 6, 16


def make_generator():
    net = nn.HybridSequential(prefix="generator_")
    with net.name_scope():
        net.add(nn.Conv2DTranspose(8, 4, 1, 0, use_bias=False), nn.BatchNorm(), nn.Activation("relu"))
        net.add(nn.Conv2DTranspose(4, 3, 2, 1, output_padding=1, use_bias=False))
        net.add(nn.BatchNorm(momentum=0.7), nn.Activation("relu"))
        net.add(nn.Conv2DTranspose(1, kernel_size=4, strides=2, padding=1, activation="tanh"))
    return net


def make_discriminator():
    net = nn.HybridSequential(prefix="discriminator_")
    with net.name_scope():
        net.add(nn.Conv2D(4, 4, 2, 1), nn.LeakyReLU(0.2))
        net.add(nn.Conv2D(8, 4, 2, 1, use_bias=False), nn.BatchNorm(scale=False), nn.LeakyReLU(0.2))
        net.add(nn.Conv2D(1, 4, use_bias=False), nn.Flatten())
    return net


def make_blobs(rng, count):
    rows, columns = np.mgrid[:SIDE, :SIDE]
    y, x = rng.uniform(4, 12, size=(2, count, 1, 1, 1))
    return 2 * np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 18) - 1


def hit_rate(label, logit):
    return ((logit.ravel() > 0) == label.ravel()).mean()


def seed_parameters(params, rng):
    """Draw every parameter from ``rng``, in name order."""
    for name, param in sorted(params.items()):
        if name.endswith(("gamma", "running_var")):
            value = rng.uniform(0.8, 1.2, param.shape)
        elif len(param.shape) > 1:
            value = rng.normal(0, np.prod(param.shape[1:]) ** -0.5, param.shape)
        else:
            value = rng.normal(0, 0.1, param.shape)
        param.set_data(nd.array(value))


def listed(values):
    values = values.asnumpy() if isinstance(values, nd.NDArray) else values
    return np.asarray(values, dtype="float64").round(6).tolist()


def main(eager):
    rng = np.random.RandomState(4)
    images = mx.io.NDArrayIter(make_blobs(rng, 5 * BATCH), batch_size=BATCH)
    fixed_noise = nd.array(rng.normal(size=(2, LATENT, 1, 1)))

    generator, discriminator = make_generator(), make_discriminator()
    for net in (generator, discriminator):
        net.initialize(mx.init.Normal(0.02))
        if not eager:
            net.hybridize()
    discriminator(generator(fixed_noise))  # settles the deferred shapes
    seed_parameters(discriminator.collect_params(), rng)
    seed_parameters(generator.collect_params(), rng)
    discriminator.collect_params().setattr("grad_req", "add")  # the real and the fake pass add up

    settings = {"learning_rate": 0.005, "beta1": 0.5, "epsilon": 1e-5}
    generator_trainer = gluon.Trainer(generator.collect_params(), "adam", settings)
    discriminator_trainer = gluon.Trainer(discriminator.collect_params(), "adam", settings)
    bce = gluon.loss.SigmoidBinaryCrossEntropyLoss()
    metric = mx.metric.CustomMetric(hit_rate)
    real_label, fake_label = nd.ones((BATCH,)), nd.zeros((BATCH,))

    discriminator_losses, generator_losses = [], []
    for batch in images:
        noise = nd.array(rng.normal(size=(BATCH, LATENT, 1, 1)))
        discriminator.collect_params().zero_grad()
        with autograd.record():
            on_real = discriminator(batch.data[0])
            real_loss = bce(on_real, real_label * 0.9)
            real_loss.backward()
            fake = generator(noise)
            on_fake = discriminator(fake.detach())
            fake_loss = bce(on_fake, fake_label)
            fake_loss.backward()
        discriminator_trainer.step(BATCH)
        metric.update([real_label, fake_label], [on_real, on_fake])
        discriminator_losses.append(nd.mean(real_loss + fake_loss).asscalar())

        with autograd.record():
            loss = bce(discriminator(fake), real_label)
            loss.backward()
        generator_trainer.step(BATCH)
        generator_losses.append(nd.mean(loss).asscalar())

    samples = generator(fixed_noise)
    with autograd.train_mode():
        samples_with_batch_statistics = generator(fixed_noise)
    pixels = ((samples[0].transpose((1, 2, 0)) + 1) * 127.5).clip(0, 255).astype("uint8")
    return {
        "generator": {name: param.shape for name, param in generator.collect_params().items()},
        "discriminator": {name: param.grad_req for name, param in discriminator.collect_params().items()},
        "discriminator_losses": listed(discriminator_losses),
        "generator_losses": listed(generator_losses),
        "metric": {name: listed(value) for name, value in metric.get_name_value()},
        "picture": [pixels.shape, np.dtype(pixels.dtype).name],
        "samples": listed(samples[:, 0, 8, ::3]),
        "samples_with_batch_statistics": listed(samples_with_batch_statistics[:, 0, 8, ::3]),
        "scores": listed(discriminator(samples)),
        "running_mean": listed(discriminator[3].running_mean.data()),
        "running_var": listed(discriminator[3].running_var.data()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eager", action="store_true", help="do not hybridize")
    print(json.dumps(main(parser.parse_args().eager)))
