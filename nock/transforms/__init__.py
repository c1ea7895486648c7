"""Image transforms. Each takes one image (height, width, channels), a batch of them, or a `Ragged` of photographs."""

from nock.transforms.images import center_crop, flip, normalize, random_crop, random_flip, random_resized_crop, resize

__all__ = ["center_crop", "flip", "normalize", "random_crop", "random_flip", "random_resized_crop", "resize"]
