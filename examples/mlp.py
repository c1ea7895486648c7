"""A two-layer classifier of small images. Usage: python examples/mlp.py [mnist | fashion_mnist | digits]"""

import sys

from tqdm import tqdm

import nock
from nock import autodiff as ad

name = sys.argv[1] if len(sys.argv) > 1 else "mnist"
try:
    splits, info = nock.load(name, as_supervised=True, with_info=True)
except nock.NockError as error:
    sys.exit(str(error))
train, test = (
    (splits["train"], splits["test"]) if "test" in splits else splits["train"].train_test_split(0.2, stratify=1)
)
brightest = float(train[:1000][0].max())


def scaled(images, labels):
    return images.reshape(len(images), -1).astype("float32") / brightest, labels


ad.manual_seed(0)
model = ad.nn.Sequential(
    ad.nn.Linear(train[0][0].size, 256), ad.nn.ReLU(), ad.nn.Linear(256, info.features["label"].num_classes)
)
optimiser = ad.optim.AdamW(model.parameters(), weight_decay=0.05)
batches, steps = train.shuffle(seed=0).repeat().batch(128).map(scaled).as_tensors(), 4000
for step, (images, labels) in enumerate(tqdm(batches.take(steps), f"Training on {name}", disable=None)):
    optimiser.lr = 0.005 * (1 - step / steps)
    optimiser.zero_grad()
    ad.nn.cross_entropy(model(images), labels).backward()
    optimiser.step()

images, labels = scaled(*test[:])
print(f"Test accuracy: {(model(images).numpy().argmax(1) == labels).mean():.2%}")
