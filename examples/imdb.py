"""Sentiment from the mean of a review's subword embeddings."""

from tqdm import tqdm

import nock
from nock import autodiff as ad
from nock.autodiff import nn

(train, test), info = nock.load("imdb_reviews/subwords8k", ["train", "test"], as_supervised=True, with_info=True)


class Classifier(nn.Module):
    def __init__(self, vocab_size):
        self.embedding, self.out = nn.Embedding(vocab_size, 16, padding_idx=0), nn.Linear(16, 1)

    def forward(self, ids):
        return self.out(nn.masked_mean(self.embedding(ids), ids > 0)).flatten()


def batches(dataset):
    return dataset.bucket_by_length([150, 200, 300, 450, 700], 32)


ad.manual_seed(0)
model = Classifier(info.features["text"].vocab_size)
optimiser = ad.optim.Adam(model.parameters(), lr=0.003)
for ids, labels in tqdm(batches(train.shuffle(seed=0).repeat(3)), "Training", total=3 * len(train) // 32, disable=None):
    optimiser.zero_grad()
    nn.binary_cross_entropy(model(ids), labels).backward()
    optimiser.step()

with ad.no_grad():
    right = sum(((model(ids) > 0) == labels).sum().item() for ids, labels in batches(test))
print(f"Test accuracy: {right / len(test):.2%}")
