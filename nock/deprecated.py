"""Where TFDS now keeps its text encoders. In nock they are not deprecated."""

from nock.features import text

__all__ = ["text"]
