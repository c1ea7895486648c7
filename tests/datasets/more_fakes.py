"""Tiny sources for the catalog's recorded datasets, in their publishers' layouts."""

import io
import itertools
import json

import numpy as np
import scipy.io
import soundfile
import tifffile
from PIL import Image

from tests.builders import sound, tar, zipped
from tests.datasets.fakes import Fake

_seeds = itertools.count()


def noise(*shape):
    return np.random.default_rng(next(_seeds)).integers(0, 256, shape, np.uint8)


def written(write, *arguments, **options):
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def photo(form="JPEG", size=(40, 20), channels=3):
    return written(Image.fromarray(noise(3, 4, channels)).resize(size).save, form)


def mat(**arrays):
    return written(scipy.io.savemat, arrays)


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def each_of(*splits):
    return dict.fromkeys(splits, 1)


THREE = each_of("train", "validation", "test")


def coco():
    def listing(folder, classes, **more):
        images = [{"id": n, "file_name": f"{folder}_{n}.jpg", "width": 40, "height": 20} for n in (9, 4)]
        return json.dumps(
            {"images": images, "categories": [{"id": 2 * n + 1, "name": f"c{n}"} for n in range(classes)], **more}
        )

    box = {"id": 7, "area": 12.7, "bbox": [10, 5, 20, 10], "category_id": 5, "iscrowd": 1}
    folders = [f"{part}{year}" for year in (2014, 2017) for part in ("train", "val", "test")] + ["test2015"]
    files = {f"{each}.zip": zipped({f"{each}/{each}_{n}.jpg": photo() for n in (9, 4)}) for each in folders}
    files |= {
        f"image_info_{each}.zip": zipped({f"annotations/image_info_{each}.json": listing(each, 80)})
        for each in folders
        if "test" in each
    }
    for year in (2014, 2017):
        notes = {
            f"annotations/instances_{part}{year}.json": listing(
                f"{part}{year}", 80, annotations=[box | {"image_id": 9}]
            )
            for part in ("train", "val")
        }
        files[f"annotations_trainval{year}.zip"] = zipped(notes)
    segments, notes = [{"image_id": n, "file_name": f"{n}.png", "segments_info": [box]} for n in (9, 4)], {}
    for each in ("train2017", "val2017"):
        notes[f"annotations/panoptic_{each}.json"] = listing(each, 133, annotations=segments)
        notes[f"annotations/panoptic_{each}.zip"] = zipped({f"panoptic_{each}/{n}.png": photo("PNG") for n in (9, 4)})
    files["panoptic_annotations_trainval2017.zip"] = zipped(notes)
    objects = {"id": [7], "area": [12], "bbox": [[0.25, 0.25, 0.75, 0.75]], "label": [2], "is_crowd": [True]}
    sizes = {"train": 2, "validation": 2}
    return {
        "coco/2014": Fake(files, sizes | {"test": 2, "test2015": 2}, {"objects": objects}),
        "coco/2017": Fake(files, sizes | {"test": 2}, {"objects": objects}),
        "coco/2017_panoptic": Fake(files, sizes, {"panoptic_objects": objects}),
    }


def xml(*objects):
    box = "<bndbox><xmin>10</xmin><ymin>5</ymin><xmax>40</xmax><ymax>10</ymax></bndbox>"
    found = "".join(
        f"<object><name>{name}</name><pose>Left</pose><truncated>0</truncated><difficult>{hard}</difficult>{box}</object>"
        for name, hard in objects
    )
    return f"<annotation><size><width>40</width><height>20</height></size>{found}</annotation>"


def voc(year, *parts):
    files = {f"ImageSets/Main/{part}.txt": f"{part}1\n" for part in parts} | {
        f"JPEGImages/{part}1.jpg": photo() for part in parts
    }
    files |= {
        f"Annotations/{part}1.xml": xml(("dog", 0), ("cat", 1)) for part in parts if (year, part) != (2012, "test")
    }
    return tar({f"VOCdevkit/VOC{year}/{name}": content for name, content in files.items()}, "w")


def dogs():
    names = {
        "train": [f"n{n:03}-Breed_{n}/n{n:03}_1" for n in range(120)],
        "test": ["n002-Breed_2/n002_2", "n003-Breed_3/n003_2"],
    }
    lists = {
        f"{split}_list.mat": mat(file_list=np.array([[f"{name}.jpg"] for name in own], object))
        for split, own in names.items()
    }
    every = names["train"] + names["test"]
    files = {
        "images.tar": {f"Images/{name}.jpg": photo() for name in every},
        "lists.tar": lists,
        "annotation.tar": {f"Annotation/{name}": xml(("a", 0)) for name in every},
    }
    return {name: tar(members, "w") for name, members in files.items()}


def omniglot():
    stroke = written(Image.fromarray(noise(105, 105) > 250).save, "PNG")

    def part(stem, labels):
        return zipped({f"images_{stem}/A{n % 50}/character{n // 50 + 1:02}/{n + 1:04}_01.png": stroke for n in labels})

    parts = {"background": range(3), "evaluation": range(3, 1623), "background_small1": [0], "background_small2": [1]}
    return {f"images_{stem}.zip": part(stem, labels) for stem, labels in parts.items()}


def librispeech():
    files = {}
    for n, part in enumerate(
        "dev-clean dev-other test-clean test-other train-clean-100 train-clean-360 train-other-500".split()
    ):
        flac = written(soundfile.write, np.int16([n, -n, 300]), 16_000, format="FLAC")
        members = {
            f"{part}/19/7/19-7-0.flac": flac,
            f"{part}/19/7/19-7.trans.txt": f"19-7-0 IT'S {part}\n",
            "SPEAKERS.TXT": "; ID\n",
            "CHAPTERS.TXT": "; ID\n",
        }
        files[f"{part}.tar.gz"] = tar({f"LibriSpeech/{name}": content for name, content in members.items()})
    splits = "train_clean100 train_clean360 train_other500 dev_clean dev_other test_clean test_other"
    return Fake(
        files, each_of(*splits.split()), {"speech": [4, -4, 300], "text": "IT'S train-clean-100", "chapter_id": 7}
    )


def super_glue():
    pair = {"premise": "P.", "hypothesis": "H."}
    spans = {"span1_index": 0, "span1_text": "the cat.", "span2_index": 3, "span2_text": "it"}
    rows = {
        "boolq": ("BoolQ", {"question": "Q?", "passage": "P.", "label": True}, {"label": 1}),
        "cb": ("CB", pair | {"label": "neutral"}, {"label": 2}),
        "copa": (
            "COPA",
            {"premise": "P.", "choice1": "A.", "choice2": "B.", "question": "cause", "label": 1},
            {"label": 1},
        ),
        "rte": ("RTE", pair | {"label": "not_entailment"}, {"label": 1}),
        "wic": (
            "WiC",
            {
                "word": "a",
                "sentence1": "a b",
                "sentence2": "c a",
                "start1": 0,
                "start2": 2,
                "end1": 1,
                "end2": 3,
                "label": False,
            },
            {"end2": 3, "label": 0},
        ),
        "wsc": ("WSC", {"text": "The cat said it.", "target": spans, "label": True}, {"span1_text": "the cat."}),
        "wsc.fixed": ("WSC", {"text": "The cat said it.", "target": spans, "label": True}, {"span1_text": "The cat"}),
        "axb": ("AX-b", {"sentence1": "A.", "sentence2": "B.", "label": "entailment", "logic": "x"}, {"label": 0}),
        "axg": ("AX-g", pair | {"label": "not_entailment", "pair_id": 3}, {"label": 1}),
        "multirc": (
            "MultiRC",
            {
                "passage": {
                    "text": "P.",
                    "questions": [{"question": "Q?", "idx": 5, "answers": [{"text": "A.", "idx": 6, "label": 1}]}],
                }
            },
            {"idx": {"paragraph": 0, "question": 5, "answer": 6}},
        ),
        "record": (
            "ReCoRD",
            {
                "passage": {"text": "Rome, Oslo", "entities": [{"start": 0, "end": 3}, {"start": 6, "end": 9}]},
                "qas": [{"query": "@placeholder", "idx": 2, "answers": [{"text": "Oslo"}] * 2}],
            },
            {"entities": ["Oslo", "Rome"], "answers": ["Oslo"]},
        ),
    }
    for config, (task, row, example) in rows.items():
        hidden = {name: value for name, value in row.items() if name != "label"}
        parts = {task: row} if "AX" in task else {"train": row, "val": row, "test": hidden}
        files = {f"{task}/{part}.jsonl": lines(each | {"idx": n}) for n, (part, each) in enumerate(parts.items())}
        yield (
            f"super_glue/{config}",
            Fake({f"{task}.zip": zipped(files)}, {"test": 1} if "AX" in task else THREE, example),
        )


def hellaswag():
    def rows(part):
        for kind, source in itertools.product(
            ("indomain", "zeroshot")[: 1 + (part != "train")], ("activitynet", "wikihow")
        ):
            yield {
                "ctx": part,
                "endings": list("abcd"),
                "activity_label": "A",
                "split_type": kind,
                "source_id": f"{source}~1",
            } | ({} if part == "test" else {"label": 3})

    parts = [f"{a}_{b}_{c}" for a in ("validation", "test") for b in ("ind", "ood") for c in ("activitynet", "wikihow")]
    splits = {"train": 2, "validation": 4, "test": 4} | each_of("train_activitynet", "train_wikihow", *parts)
    return Fake(
        {f"hellaswag_{part}.jsonl": lines(*rows(part)) for part in ("train", "val", "test")},
        splits,
        {"label": 3, "context": "train"},
        True,
    )


def pairs(part):
    return "gold_label\ta\tb\tc\td\tsentence1\tsentence2\tlabel1\n" + "".join(
        f'{label}\t(\t(\t(\t(\t"{part}\tNo.\tx\n' for label in ("neutral", "-")
    )


def question(part, labels):
    asked = {"stem": f"{part}?", "choices": [{"text": f"t{each}", "label": each} for each in labels]}
    return {"id": part, "question": asked, "answerKey": labels[1]}


_SUN = {"tr": "/a/abbey/sun_a.jpg", "va": "/a/apse/indoor/sun_b.jpg", "te": "/y/yard/sun_c.jpg"}
_TITANIC = (
    "pclass,survived,name,sex,age,sibsp,parch,ticket,fare,cabin,embarked,boat,body,home.dest\n"
    '3,1,"Passenger, A",female,?,0,2,24160,7.25,?,Q,2,?,"Cork, Ireland"\n'
)
_PARTS = ("train", "dev", "test")
MORE_FAKES = {
    **coco(),
    **dict(super_glue()),
    "voc/2007": Fake(
        {"VOCtest_06-Nov-2007.tar": voc(2007, "test"), "VOCtrainval_06-Nov-2007.tar": voc(2007, "train", "val")},
        THREE,
        {"labels": [7, 11], "labels_no_difficult": [11]},
    ),
    "voc/2012": Fake(
        {"VOC2012test.tar": voc(2012, "test"), "VOCtrainval_11-May-2012.tar": voc(2012, "train", "val")},
        THREE,
        {"labels": [7, 11]},
    ),
    "svhn_cropped": Fake(
        {
            f"{part}_32x32.mat": mat(X=noise(32, 32, 3, 2), y=np.uint8([[10], [3]]))
            for part in ("train", "test", "extra")
        },
        {"train": 2, "test": 2, "extra": 2},
        {"label": 0, "id": "train_000000"},
    ),
    "food101": Fake(
        {
            "food-101.tar.gz": tar(
                {
                    f"food-101/{name}": content
                    for part in ("train", "test")
                    for name, content in {
                        f"meta/{part}.json": json.dumps({"baklava": [f"baklava/{part}"]}),
                        f"images/baklava/{part}.jpg": photo(),
                    }.items()
                }
            )
        },
        each_of("train", "validation"),
        {"label": 2},
    ),
    "oxford_flowers102": Fake(
        {
            "102flowers.tgz": tar({f"jpg/image_0000{n}.jpg": photo() for n in (1, 2, 3)}),
            "imagelabels.mat": mat(labels=np.uint8([[77, 102, 1]])),
            "setid.mat": mat(trnid=[[2]], valid=[[3]], tstid=[[1]]),
        },
        THREE,
        {"label": 101},
    ),
    "stl10": Fake(
        {
            "stl10_binary.tar.gz": tar(
                {"stl10_binary/class_names.txt": "\n".join("abcdefghij") + "\n"}
                | {f"stl10_binary/{part}_X.bin": noise(3, 96, 96).tobytes() for part in ("train", "test", "unlabeled")}
                | {f"stl10_binary/{part}_y.bin": b"\x0a" for part in ("train", "test")}
            )
        },
        each_of("train", "test", "unlabelled"),
        {"label": 9},
    ),
    "caltech101": Fake(
        {
            "caltech-101.zip": zipped(
                {
                    "caltech-101/101_ObjectCategories.tar.gz": tar(
                        {f"101_ObjectCategories/Faces/image_{n:04}.jpg": photo() for n in range(32)}
                    )
                }
            )
        },
        {"train": 30, "test": 2},
        {"label": 37},
    ),
    "eurosat/rgb": Fake(
        {"EuroSAT.zip": zipped({"2750/Forest/Forest_1.jpg": photo(size=(64, 64))})},
        {"train": 1},
        {"label": 1, "filename": "Forest_1.jpg"},
    ),
    "eurosat/all": Fake(
        {
            "EuroSATallBands.zip": zipped(
                {
                    "ds/images/remote_sensing/otherDatasets/sentinel_2/tif/River/River_1.tif": written(
                        tifffile.imwrite,
                        noise(64, 64, 13) * np.uint16(9),
                        photometric="minisblack",
                        planarconfig="contig",
                    )
                }
            )
        },
        {"train": 1},
        {"label": 8},
    ),
    "dtd": Fake(
        {
            "dtd-r1.0.1.tar.gz": tar(
                {f"dtd/labels/{part}1.txt": f"dotted/{part}.jpg\n" for part in ("train", "val", "test")}
                | {f"dtd/images/dotted/{part}.jpg": photo() for part in ("train", "val", "test")}
            )
        },
        THREE,
        {"label": 10},
    ),
    "cats_vs_dogs": Fake(
        {
            "kagglecatsanddogs_5340.zip": zipped(
                {"PetImages/Dog/1.jpg": photo(), "PetImages/Cat/666.jpg": b"", "PetImages/Cat/Thumbs.db": "x"}
            )
        },
        {"train": 1},
        {"label": 1},
    ),
    "horses_or_humans": Fake(
        {
            f"{prefix}horse-or-human.zip": zipped({"humans/human01-00.png": photo("PNG", (300, 300), 4)})
            for prefix in ("", "validation-")
        },
        each_of("train", "test"),
        {"label": 1},
    ),
    "stanford_dogs": Fake(dogs(), {"train": 120, "test": 2}, {"label": 7, "objects": {"bbox": [[0.25, 0.25, 0.5, 1]]}}),
    "sun397/tfds": Fake(
        {
            "SUN397.tar.gz": tar(
                {f"SUN397{name}": photo("GIF" if part == "te" else "JPEG") for part, name in _SUN.items()}
            ),
            "Partitions.zip": zipped({"a": ""}),
        }
        | {f"sun397_tfds_{part}.txt": f"{name}\n" for part, name in _SUN.items()},
        THREE,
        {"label": 0},
    ),
    "omniglot": Fake(
        omniglot(), {"train": 3, "test": 1620, "small1": 1, "small2": 1}, {"label": 2, "alphabet_char_id": 0}, True
    ),
    "malaria": Fake(
        {
            "cell_images.zip": zipped(
                {
                    "cell_images/Uninfected/a.png": photo("PNG"),
                    "cell_images/Parasitized/b.png": photo("PNG"),
                    "cell_images/Uninfected/Thumbs.db": "x",
                }
            )
        },
        {"train": 2},
        {"label": 1},
    ),
    "colorectal_histology": Fake(
        {
            "Kather_texture_2016_image_tiles_5000.zip": zipped(
                {
                    f"Kather_texture_2016_image_tiles_5000/0{n}_{name}/{n}.tif": photo("TIFF", (150, 150))
                    for n, name in enumerate("TUMOR STROMA COMPLEX LYMPHO DEBRIS MUCOSA ADIPOSE EMPTY".split(), 1)
                }
            )
        },
        {"train": 8},
        {"label": 7, "filename": "8.tif"},
    ),
    "uc_merced": Fake(
        {"UCMerced_LandUse.zip": zipped({"UCMerced_LandUse/Images/beach/beach00.tif": photo("TIFF")})},
        {"train": 1},
        {"label": 3},
    ),
    "lfw": Fake(
        {"lfw.tgz": tar({"lfw/Some_Name/Some_Name_0001.jpg": photo(size=(250, 250))})},
        {"train": 1},
        {"label": "Some_Name"},
    ),
    **{
        f"imagenet_v2/{config}": Fake(
            {f"imagenetv2-{stem}.tar.gz": tar({f"imagenetv2-{stem}-format-val/986/a.jpeg": photo()}, "w")},
            {"test": 1},
            {"label": 986, "file_name": "986/a.jpeg"},
        )
        for config, stem in (
            ("matched-frequency", "matched-frequency"),
            ("threshold-0.7", "threshold0.7"),
            ("topimages", "top-images"),
        )
    },
    "librispeech/default": librispeech(),
    "ljspeech": Fake(
        {
            "LJSpeech-1.1.tar.bz2": tar(
                {
                    "LJSpeech-1.1/metadata.csv": 'LJ1|"In 1455|"In fourteen fifty-five\n',
                    "LJSpeech-1.1/wavs/LJ1.wav": sound([5, -5], 22_050),
                },
                "w:bz2",
            )
        },
        {"train": 1},
        {"speech": [5, -5], "text": '"In 1455'},
    ),
    "snli": Fake(
        {"snli_1.0.zip": zipped({f"snli_1.0/snli_1.0_{part}.txt": pairs(part) for part in _PARTS})},
        dict.fromkeys(THREE, 2),
        {"premise": '"train', "label": -1},
    ),
    "multi_nli": Fake(
        {
            "multinli_1.0.zip": zipped(
                {
                    f"multinli_1.0/multinli_1.0_{part}.txt": pairs(part)
                    for part in ("train", "dev_matched", "dev_mismatched")
                }
            )
        },
        each_of("train", "validation_matched", "validation_mismatched"),
        {"label": 1},
    ),
    "lambada": Fake(
        {
            "lambada-dataset.tar.gz": tar(
                {f"lambada_{part}_plain_text.txt": f"a {part}\n" for part in ("development", "test")}
            )
        },
        each_of("train", "test"),
        {"passage": "a development\n"},
    ),
    "hellaswag": hellaswag(),
    **{
        f"ai2_arc/{config}": Fake(
            {
                "ARC-V1-Feb2018.zip": zipped(
                    {
                        f"ARC-V1-Feb2018-2/{config}/{config}-{part.title()}.jsonl": lines(question(part, labels))
                        for part in _PARTS
                    }
                )
            },
            THREE,
            {"answerKey": 1},
        )
        for config, labels in (("ARC-Challenge", "ABC"), ("ARC-Easy", "1234"))
    },
    "piqa": Fake(
        {
            "physicaliqa-train-dev.zip": zipped(
                {
                    f"physicaliqa-train-dev/{part}{ending}": content
                    for part in _PARTS[:2]
                    for ending, content in (
                        (".jsonl", lines({"id": part, "goal": "G", "sol1": "a", "sol2": "b"})),
                        ("-labels.lst", "1\n"),
                    )
                }
            )
        },
        each_of("train", "validation"),
        {"label": 1},
    ),
    "winogrande": Fake(
        {
            "winogrande_1.1.zip": zipped(
                {
                    f"winogrande_1.1/{part}.jsonl": lines(
                        {"qID": "q", "sentence": f"_ {part}", "option1": "a", "option2": "b"}
                        | ({} if part == "test" else {"answer": "2"})
                    )
                    for part in "dev test train_xs train_s train_m train_l train_xl".split()
                }
            )
        },
        each_of(*"validation test train_xs train_s train_m train_l train_xl".split()),
        {"label": 1},
    ),
    "openbookqa": Fake(
        {
            "OpenBookQA-V1-Sep2018.zip": zipped(
                {
                    f"OpenBookQA-V1-Sep2018/Data/Additional/{part}_complete.jsonl": lines(
                        question(part, "ABCD")
                        | {"fact1": "F", "humanScore": "1.00", "clarity": "1.50", "turkIdAnonymized": "t"}
                    )
                    for part in _PARTS
                }
            )
        },
        THREE,
        {"clarity": 1.5, "answerKey": 1},
    ),
    "trec": Fake(
        {"train_5500.label": b"LOC:city A sister\xf0city : where ?\n", "TREC_10.label": "NUM:dist How far ?\n"},
        each_of("train", "test"),
        {"label-coarse": 5, "text": "A sister city : where ?"},
    ),
    "sentiment140": Fake(
        {
            "trainingandtestdata.zip": zipped(
                {
                    name: f'"4","1","Mon","NO_QUERY","u","café, {name}"\n'.encode("latin-1")
                    for name in ("training.1600000.processed.noemoticon.csv", "testdata.manual.2009.06.14.csv")
                }
            )
        },
        each_of("train", "test"),
        {"polarity": 4, "user": "u"},
    ),
    "titanic": Fake(
        {"phpMYEkMl.csv": _TITANIC}, {"train": 1}, {"pclass": 2, "age": -1, "cabin": "Unknown", "embarked": 1}
    ),
    "lm1b": Fake(
        {
            "1-billion-word-language-modeling-benchmark-r13output.tar.gz": tar(
                {
                    "1-billion-word-language-modeling-benchmark-r13output/"
                    f"{kind}-monolingual.tokenized.shuffled/news.en{name}": f"A {name} .\n"
                    for kind, name in (
                        ("training", "-00001-of-00100"),
                        ("heldout", "-00000-of-00100"),
                        ("heldout", ".heldout-00000-of-00050"),
                    )
                }
            )
        },
        each_of("train", "test"),
        {"text": "A -00001-of-00100 ."},
    ),
    **{
        f"anli/r{n}": Fake(
            {
                "anli_v0.1.zip": zipped(
                    {
                        f"anli_v0.1/R{n}/{part}.jsonl": lines(
                            {"uid": part, "context": "C", "hypothesis": "H", "label": "c", "reason": ""}
                        )
                        for part in _PARTS
                    }
                )
            },
            THREE,
            {"label": 2},
        )
        for n in (1, 2, 3)
    },
}
