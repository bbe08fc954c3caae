"""Class folders, with or without metadata.csv: any dataset that an audit can read."""

import numpy as np

from ifef.core.evidence.columns import MISSING
from ifef.data.datasets.pooling import UNSPLIT, column_text, pool_splits
from ifef.data.images.decode import UnreadableImageError, decode_mask
from ifef.data.sources.catalogue import Catalogue, Objects, Original, Request


def read_folder(request: Request) -> Catalogue:
    """Keep each image's label, box, mask and attributes. A subset is one of its present splits."""
    dataset, splits = pool_splits(request.path(), request.data_spec)
    subsets = request.choose_subsets(splits.levels)
    dataset = dataset.take(np.isin(splits.values(), subsets))
    names = dataset.labels.values()
    classes, joins = request.choose_classes(names)
    rows = np.flatnonzero([name in joins for name in names])
    columns = {
        name: ["" if cell == MISSING else cell for cell in column_text(dataset, name)]
        for name in (*dataset.attributes, *dataset.scores)
    }

    def fetch(photo: int, label: int) -> Original:
        mask = None
        if dataset.has_mask(photo):
            try:
                mask = decode_mask(dataset.read_mask(photo))
            except UnreadableImageError as error:
                raise UnreadableImageError(f"its mask: {error.reason}") from error
        return Original(dataset.read(photo), mask=mask)

    resplit = (
        f"The source's own splits ({', '.join(subsets)}) were pooled and drawn again. Do not audit "
        "a model that learned from the old ones on the new test split."
    )
    return Catalogue(
        classes=classes,
        photos=dataset.files.tolist(),
        objects=Objects(
            photos=rows,
            labels=np.array([joins[name] for name in names[rows]], dtype=np.int64),
            boxes=np.full((len(rows), 4), np.nan) if dataset.boxes is None else dataset.boxes[rows],
            usable=np.ones(len(rows), dtype=bool),
        ),
        fetch=fetch,
        labelled=True,
        columns=columns,
        skipped=dataset.skipped,
        notes=dataset.notes,
        warnings=(*dataset.warnings, *([] if subsets == [UNSPLIT] else [resplit])),
    )
