"""HellaSwag."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from nock import download, features
from nock.datasets.parsing import Examples
from nock.datasets.recorded import Recorded, json_lines, texts


class Hellaswag(Recorded):
    VERSION = "1.1.0"
    DESCRIPTION = (
        "Situations with four endings, one of them real. Further splits divide them by source, and by whether "
        "training has their kind of activity. The test splits have no labels."
    )
    CITATION = (
        "Zellers, Holtzman, Bisk, Farhadi and Choi. HellaSwag: Can a Machine Really Finish Your Sentence? ACL, 2019."
    )

    def _features(self) -> dict[str, Any]:
        return {
            **texts("context activity_label split_type source_id"),
            "endings": features.Sequence(features.Text()),
            "label": np.int32,
        }

    def _split_generators(self, dl_manager: download.DownloadManager) -> Any:
        paths = dict(zip(("test", "train", "validation"), dl_manager.download(self.info.sources), strict=True))
        return {
            split: self._generate_examples(paths[split.partition("_")[0]], set(split.split("_")[1:]))
            for split in self.info.splits
        }

    def _generate_examples(self, path: Path, wanted: set[str]) -> Examples:
        for key, row in json_lines(path):
            if wanted <= {
                {"indomain": "ind", "zeroshot": "ood"}.get(row["split_type"]),
                row["source_id"].partition("~")[0],
            }:
                row |= {"context": row["ctx"], "label": row.get("label", -1)}
                yield key, {name: row[name] for name in self.info.features}
