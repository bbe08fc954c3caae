"""The recipe for the five-class set, on small sources in the published layouts."""

import pytest

from ifef.data.datasets import open_dataset
from scripts.five_classes import main
from tests.photos import box_of, metadata, photo, put

VOC = (
    "<annotation><size><width>80</width><height>60</height></size><object><name>{}</name>"
    "<bndbox><xmin>21</xmin><ymin>11</ymin><xmax>60</xmax><ymax>50</ymax></bndbox></object>"
    "</annotation>"
)
NAMES = {
    "cat": ("cat", "Cat"),
    "chair": ("chair", "Chair"),
    "dog": ("dog", "Dog"),
    "person": ("person", "People"),
    "table": ("diningtable", "Table"),
    "other": ("bus", "Cup"),
}


def test_both_sources_give_crops_of_the_five_classes(tmp_path):
    sources, expected = tmp_path / "sources", {}
    for n, (name, (voc, dark)) in enumerate([*NAMES.items()] * 2):
        put(sources / f"VOCdevkit/VOC2007/JPEGImages/{n:06}.jpg", photo(n))
        put(sources / f"VOCdevkit/VOC2007/Annotations/{n:06}.xml", VOC.format(voc))
        put(sources / f"ExDark/{dark}/2015_{n:05}.JPG", photo(n + 50, brightest=60))
        lines = f"% bbGt version=3\r\nBus 0 0 9 9 0 0\r\n{dark} 20 10 40 40 0 0 0 0 0 0 0\r\n"
        put(sources / f"ExDark_Annno/{dark}/2015_{n:05}.jpg.txt", lines)
        if name != "other":
            expected |= {f"{n:06}": (name, "voc"), f"2015_{n:05}": (name, "exdark")}

    for _ in range(2):
        main(sources, tmp_path / "five")

    rows = metadata(tmp_path / "five")
    assert {stem: (row["label"], row["source"]) for stem, row in rows.items()} == expected
    for row in rows.values():
        assert box_of(row) == pytest.approx([1 / 6, 1 / 6, 5 / 6, 5 / 6], abs=0.02)
    assert len(open_dataset(tmp_path / "five").labels.levels) == 5
