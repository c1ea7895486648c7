"""What a column means: how its values are checked, stored and read back."""

from typing import TYPE_CHECKING

from nock.lazy import exports as _exports

if TYPE_CHECKING:
    from nock.features import text
    from nock.features.audio import Audio
    from nock.features.class_label import ClassLabel
    from nock.features.containers import FeaturesDict, Optional, Sequence
    from nock.features.image import Image
    from nock.features.tensor import Scalar, Tensor
    from nock.features.text_feature import Text

__all__ = ["Audio", "ClassLabel", "FeaturesDict", "Image", "Optional", "Scalar", "Sequence", "Tensor", "Text", "text"]

__getattr__, __dir__ = _exports(
    __name__,
    {
        "nock.features.audio": "Audio",
        "nock.features.class_label": "ClassLabel",
        "nock.features.containers": "FeaturesDict Optional Sequence",
        "nock.features.image": "Image",
        "nock.features.tensor": "Scalar Tensor",
        "nock.features.text_feature": "Text",
    },
)
