"""The version of nock itself."""

__version__ = "0.1.0"
