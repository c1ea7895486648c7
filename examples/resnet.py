"""Fine-tunes a pretrained ResNet-18 on a folder of class folders.

Usage: python examples/resnet.py FOLDER [STEPS]. It needs torch and timm.
"""

import sys

import timm
import torch

import nock
from nock import transforms

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def augment(file, label, rng):
    return transforms.random_resized_crop(file, 224, rng, flip=True), label


def normalized(images, labels):
    return transforms.normalize(images, MEAN, STD, channels_first=True), labels


def main(folder, steps="20"):
    options = {
        "features": {"image": nock.features.Image(max_side=320)},
        "decoders": {"image": nock.decode.SkipDecoding()},
    }
    photos, info = nock.load(folder, "train", as_supervised=True, with_info=True, **options)
    batches = photos.shuffle(seed=0).repeat().random_map(augment, num_workers=2).batch(16).map(normalized)

    torch.manual_seed(0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=info.features["label"].num_classes)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-3)
    for step, (images, labels) in enumerate(batches.take(int(steps)).prefetch().to_torch()):
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
