"""A small convolutional network on MNIST."""

from tqdm import tqdm

import nock
from nock import autodiff as ad
from nock.autodiff import nn
from nock.transforms import normalize

train, test = nock.load("mnist", ["train", "test"], as_supervised=True)

ad.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 16, 5), nn.MaxPool2d(2), nn.ReLU(),
    nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU(),
    nn.Flatten(), nn.Dropout(0.2), nn.Linear(512, 10),
)  # fmt: skip
optimiser = ad.optim.Adam(model.parameters())
batches = train.shuffle(seed=0).repeat(3).batch(64)
for step, (images, labels) in enumerate(tqdm(batches, "Training", disable=None)):
    optimiser.lr = 0.004 * (1 - step / len(batches))
    optimiser.zero_grad()
    nn.cross_entropy(model(normalize(images)), labels).backward()
    optimiser.step()

model.eval()
with ad.no_grad():
    right = sum((model(normalize(images)).argmax(1) == labels).sum().item() for images, labels in test.batch(100))
print(f"Test accuracy: {right / len(test):.2%}")
