"""What code written for TensorFlow Datasets calls, as a few lines over nock. Nothing else in nock depends on it."""

from nock.tfds import typing as typing, utils as utils
