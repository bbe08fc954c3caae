"""Small photos that do not look alike, and tables of what a prepared dataset holds."""

import csv
import io

import numpy as np
from PIL import Image

from ifef.data.images.decode import decode_image


def photo(seed, size=(80, 60), *, kind="JPEG", quality=90, brightest=255):
    """Return the file of a smooth random picture. One seed gives one picture at any size."""
    coarse = np.random.default_rng(seed).integers(brightest, size=(16, 16, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).save(file, kind, quality=quality)
    return file.getvalue()


def read_image(path):
    return decode_image(path.read_bytes())


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def metadata(dataset):
    """Return every row of a prepared dataset by its image's stem, with its split and its path."""
    return {
        (table.parent / row["file_name"]).stem: {
            **row,
            "split": table.parent.name,
            "path": table.parent / row["file_name"],
        }
        for table in sorted(dataset.glob("*/metadata.csv"))
        for row in csv.DictReader(table.read_text(encoding="utf-8").splitlines())
    }


def box_of(row):
    return [float(row[name]) for name in ("xmin", "ymin", "xmax", "ymax")]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())
