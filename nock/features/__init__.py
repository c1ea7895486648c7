"""What a column means: how its values are checked, stored and read back."""

from typing import TYPE_CHECKING

from nock.system.lazy import exports as _exports

if TYPE_CHECKING:
    from nock.features import text
    from nock.features.types.audio import Audio
    from nock.features.types.class_label import ClassLabel
    from nock.features.types.containers import FeaturesDict, Optional, Sequence
    from nock.features.types.image import Image
    from nock.features.types.tensor import Scalar, Tensor
    from nock.features.types.text import Text

__all__ = ["Audio", "ClassLabel", "FeaturesDict", "Image", "Optional", "Scalar", "Sequence", "Tensor", "Text", "text"]

__getattr__, __dir__ = _exports(
    __name__,
    {
        "nock.features.types.audio": "Audio",
        "nock.features.types.class_label": "ClassLabel",
        "nock.features.types.containers": "FeaturesDict Optional Sequence",
        "nock.features.types.image": "Image",
        "nock.features.types.tensor": "Scalar Tensor",
        "nock.features.types.text": "Text",
    },
)
