import io
import json
import os
import runpy
from pathlib import Path

import numpy as np
import pytest
import soundfile

import nock
from tests.builders import picture, plain, write
from tests.importing.test_arrangements import coco_files

pytestmark = pytest.mark.trainers
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"


def example(name):
    return runpy.run_path(Path(__file__).parents[2] / "examples" / f"{name}.py")


def with_torchvision(row, rng):
    import torch
    from torchvision.transforms import v2

    torch.manual_seed(rng.integers(2**63))
    steps = v2.Compose([v2.RandomResizedCrop(16), v2.ColorJitter(0.5, 0.5, 0.5), v2.RandAugment()])
    return steps(torch.tensor(row["image"]).permute(2, 0, 1)).numpy()


def with_albumentations(row, rng):
    import albumentations as a

    steps = a.Compose([a.RandomCrop(16, 16), a.ColorJitter(p=1), a.Rotate(p=1)], seed=int(rng.integers(2**32)))
    return steps(image=row["image"])["image"]


@pytest.mark.parametrize("augment, processes", [(with_torchvision, True), (with_albumentations, False)])
def test_other_libraries_give_the_same_on_any_workers_and_after_a_resume(augment, processes):
    rows = nock.Dataset.from_arrays(image=np.random.default_rng(0).integers(0, 256, (40, 24, 24, 3), np.uint8))

    def batches(workers):
        return iter(
            rows.shuffle(seed=0)
            .random_map(augment, num_workers=workers, processes=processes and workers > 0)
            .repeat(2)
            .batch(8)
        )

    expected, run, resumed = plain(list(batches(0))), batches(3), batches(2)
    assert plain([next(run) for _ in range(6)]) == expected[:6] and expected[:5] != expected[5:]
    resumed.load_state_dict(json.loads(json.dumps(run.state_dict())))
    assert plain(list(resumed)) == expected[6:]


@pytest.mark.parametrize("whole", [(300, 400), (40, 500)])
def test_the_imagenet_crop_has_torchvisions_distribution(whole):
    import torch
    from scipy.stats import ks_2samp
    from torchvision.transforms import v2

    from nock.transforms.images import _random_window

    torch.manual_seed(0)
    rng, image = np.random.default_rng(0), torch.zeros(1, *whole)
    theirs = np.array([v2.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(5000)])
    ours = np.array([_random_window(whole, rng, (0.08, 1), (3 / 4, 4 / 3), False)[1:5] for _ in range(5000)])
    for measure in (
        *[lambda w, n=n: w[:, n] for n in range(4)],
        lambda w: w[:, 2] * w[:, 3],
        lambda w: w[:, 3] / w[:, 2],
    ):
        assert ks_2samp(measure(ours), measure(theirs)).pvalue > 0.005


def test_resnet_learns_from_a_folder(tmp_path, capsys):
    for n in range(16):
        write(
            tmp_path,
            {
                f"{'red' if n % 2 else 'blue'}/{n}.jpg": picture(
                    (200 * (n % 2), 9 * n, 200 - 200 * (n % 2)), (400, 300), "JPEG"
                )
            },
        )
    example("resnet")["main"](tmp_path, 8)
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines() if line.startswith("step")]
    assert len(losses) == 8 and losses[-1] < losses[0] / 2


def test_detrs_processor_gets_the_boxes(tmp_path):
    targets = {
        int(each["image_id"]): each
        for batch in example("detr")["batches"](coco_files(tmp_path))
        for each in batch["labels"]
    }
    assert {number: each["class_labels"].tolist() for number, each in targets.items()} == {7: [2, 0], 3: [0], 9: []}
    _, _, width, height = targets[7]["boxes"][0].tolist()
    assert width / height == pytest.approx((20 / 47) / (10 / 30), 0.1)


def test_whispers_processor_gets_sound_and_text(tmp_path):
    soundfile.write(file := io.BytesIO(), np.sin(np.arange(48_000) / 9) / 2, 48_000, format="MP3")
    files = {f"clips/{n}.mp3": file.getvalue() for n in range(5)}
    files |= {
        "train.tsv": "path\tsentence\n" + "".join(f"{n}.mp3\t{'Go on. ' * n}Stop.\n" for n in range(4)),
        "test.tsv": "path\tsentence\n4.mp3\tNo.\n",
    }
    (batch,) = example("whisper")["batches"](write(tmp_path, files))
    assert batch["input_features"].shape == (4, 80, 3000) and (batch["labels"] == -100).any()
    assert batch["input_features"][:, :, :95].std(dim=1).min() > 0.1 > batch["input_features"][:, :, 110:].std()
