"""Build a set of five classes, half of it dark, from PASCAL VOC 2007 and ExDark.

    python scripts/five_classes.py SOURCES OUT

SOURCES holds the unpacked VOCdevkit, ExDark and ExDark_Annno. Each ExDark photo gets a VOC
annotation beside it, and ``ifef prepare voc`` does the rest.
"""

import sys
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from PIL import Image

from ifef.data.datasets.layout import has_image_suffix
from ifef.data.datasets.locations import list_folder
from ifef.data.tables import read_table, write_csv
from ifef.data.text import read_text
from ifef.workflows.datasets.prepare import prepare_dataset

CLASSES = ("cat", "chair", "dog", "person", "table=diningtable")
VOC_NAMES = {
    "Cat": "cat",
    "Chair": "chair",
    "Dog": "dog",
    "People": "person",
    "Table": "diningtable",
}
FOLDERS = ("VOCdevkit", "ExDark", "ExDark_Annno")


def annotate_exdark(photos: Path, annotations: Path) -> None:
    """Write an XML file beside each photo. A line of ExDark is: class left top width height."""
    # A photo and its annotation may spell the photo's extension differently.
    texts = {_stem(x): annotations / x for x in list_folder(str(annotations), deep=True).files}
    for file in filter(has_image_suffix, list_folder(str(photos), deep=True).files):
        if _stem(file) not in texts:
            sys.exit(f"{photos / file} has no annotation in {annotations}.")
        root = Element("annotation")
        with Image.open(photos / file) as image:
            _add(root, "size", width=image.width, height=image.height)
        for line in read_text(texts[_stem(file)]).splitlines():
            name, *numbers = line.split() or [""]
            if name in VOC_NAMES:
                left, top, width, height = map(int, numbers[:4])
                box = {
                    "xmin": left + 1,
                    "ymin": top + 1,
                    "xmax": left + width,
                    "ymax": top + height,
                }
                _add(_add(root, "object", name=VOC_NAMES[name]), "bndbox", **box)
        SubElement(root, "filename").text = Path(file).name
        ElementTree(root).write((photos / file).with_suffix(".xml"))


def _stem(file: str) -> str:
    return Path(file).name.partition(".")[0]


def _add(parent: Element, tag: str, **fields: object) -> Element:
    element = SubElement(parent, tag)
    for key, value in fields.items():
        SubElement(element, key).text = str(value)
    return element


def add_sources(out: Path) -> None:
    """Add the column ``source`` to each split's metadata."""
    credits = read_table(out / "credits.csv")
    original = dict(zip(credits.texts("file"), credits.texts("original"), strict=True))
    for path in out.glob("*/metadata.csv"):
        table = read_table(path)
        columns = {name: table.texts(name).tolist() for name in table.names}
        files = (original[f"{path.parent.name}/{file}"] for file in columns["file_name"])
        sources = ["exdark" if file.startswith("ExDark/") else "voc" for file in files]
        write_csv(path, columns | {"source": sources})


def main(sources: Path, out: Path) -> None:
    """Build the set, and print how many images each class has in each split."""
    if absent := [name for name in FOLDERS if not (sources / name).is_dir()]:
        sys.exit(f"Unpack {' and '.join(absent)} in {sources}.")
    annotate_exdark(sources / "ExDark", sources / "ExDark_Annno")
    made = prepare_dataset("voc", sources, out=out, classes=CLASSES, per_class=1400, crop=True)
    add_sources(out)
    for name, counts in made.images.items():
        print(name, counts)
    print(
        *made.warnings, f"Skipped: {len(made.skipped)}, listed in {out / 'prepare.json'}", sep="\n"
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
