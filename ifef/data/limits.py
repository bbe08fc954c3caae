"""The limits on what users give. Each is far above real use, and is checked before the work."""

import warnings

MAX_PIXELS = 250_000_000
"""In one image. The largest phone cameras take 200 million."""
MAX_IMAGE_BYTES = 1 << 30
MAX_TEXT_BYTES = 64 << 20
"""A class list or a settings file."""
MAX_TABLE_BYTES = 8 << 30
"""After decompression. Ten million predictions over five classes take about 1 GiB."""
MAX_COLUMNS = 100_000
MAX_CLASSES = 50_000
"""ImageNet-21k has 21,841."""
MAX_IMAGES = 20_000_000
"""In one split, loose or in shards. ImageNet-21k has 14 million."""
MAX_SHARDS = 100_000
MAX_SHARD_MEMBERS = 5_000_000
"""Files in a tar shard, or rows in a Parquet one."""
MAX_FOLDER_DEPTH = 32
MAX_INPUT_SIDE = 8192
"""The side, in pixels, that a recipe may resize to."""


def configure_pillow() -> None:
    """Leave large images and damaged EXIF blocks to ifef. Only for a process that is ifef's own."""
    from PIL import Image

    warnings.filterwarnings("ignore", module=r"PIL\.")
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS


def size_name(count: int) -> str:
    """Return a limit in bytes as people say it.

    >>> size_name(64 << 20), size_name(8 << 30)
    ('64 MiB', '8 GiB')
    """
    return f"{count >> 30} GiB" if count >= 1 << 30 else f"{count / (1 << 20):.3g} MiB"
