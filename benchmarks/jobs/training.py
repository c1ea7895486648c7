"""An epoch of MNIST with Adam, batch 128. Each run returns a function for the test accuracy of what it trained."""

import numpy as np

from benchmarks import data
from benchmarks.harness import Job


def accuracy(predict):
    images, labels = data.mnist("t10k")
    return (np.asarray(predict(images[:2000] / np.float32(255))).argmax(1) == labels[:2000]).mean()


mlp = Job("mlp", "MLP epoch, 784-256-10", accuracy, [("nock", "PyTorch", 1 / 0.8)], tolerance=0.03)
cnn = Job("cnn", "CNN epoch, the model of `examples/cnn.py`", accuracy, [("nock", "PyTorch", 1 / 2.5)], tolerance=0.03)


def layers(nn, job):
    if job is mlp:
        return nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    convolutions = nn.Conv2d(1, 16, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU()
    return nn.Sequential(*convolutions, nn.Flatten(), nn.Dropout(0.2), nn.Linear(512, 10))


def with_nock(job):
    import nock
    from nock import autodiff as ad

    batches, model = nock.load("mnist", "train", as_supervised=True).shuffle(seed=0).batch(128), layers(ad.nn, job)
    optimiser = ad.optim.Adam(model.parameters())

    def run():
        for images, labels in batches:
            optimiser.zero_grad()
            ad.nn.cross_entropy(model(nock.transforms.normalize(images)), labels).backward()
            optimiser.step()
        return model

    return run


def with_torch(job):
    import torch

    torch.set_num_threads(data.CORES)
    images, labels = map(torch.from_numpy, data.mnist())
    images, model = images.permute(0, 3, 1, 2) / 255, layers(torch.nn, job).to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(model.parameters())

    def run():
        for rows in torch.randperm(60_000).split(128):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
            optimiser.step()
        return lambda given: model(torch.from_numpy(given).permute(0, 3, 1, 2)).detach()

    return run


for job in (mlp, cnn):
    job.add("nock", "nock")(lambda job=job: with_nock(job))
    job.add("PyTorch")(lambda job=job: with_torch(job))
