"""Writing images and their fields as Hugging Face and WebDataset shards."""

import io
import json
import tarfile

import pyarrow as pa
from pyarrow import parquet


def write_parquet(path, samples, *, classes=None, rows_a_group=100, **options):
    """Each sample is a name, an image's bytes and a dict of fields. ``classes`` numbers labels."""
    rows = [{"image": {"bytes": image, "path": name}, **fields} for name, image, fields in samples]
    features = {"image": {"_type": "Image"}}
    if classes:
        features["label"] = {"_type": "ClassLabel", "names": list(classes)}
        for row in rows:
            row["label"] = classes.index(row["label"]) if row["label"] else -1
    kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    table = pa.Table.from_pylist(rows)
    table = table.set_column(0, "image", table["image"].cast(kind))
    table = table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, path, row_group_size=rows_a_group, **options)


def write_tar(path, samples):
    """A lone label goes in ``key.cls``, and anything more in ``key.json``."""
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = "w:gz" if path.name.endswith("gz") else "w"
    with tarfile.open(path, mode, format=tarfile.USTAR_FORMAT) as archive:
        for name, image, fields in samples:
            members, key = {name: image}, name.partition(".")[0]
            if list(fields) == ["label"]:
                members[f"{key}.cls"] = str(fields["label"]).encode()
            elif fields:
                members[f"{key}.json"] = json.dumps(fields).encode()
            for member, payload in members.items():
                info = tarfile.TarInfo(member)
                info.size = len(payload)
                archive.addfile(info, io.BytesIO(payload))


def write_shards(folder, samples, ending, count, *, split="test", **options):
    """Cut the samples into ``count`` shards, named as Hugging Face names them."""
    size, write = -(-len(samples) // count), write_parquet if ending == "parquet" else write_tar
    paths = [folder / f"{split}-{n:05d}-of-{count:05d}.{ending}" for n in range(count)]
    for number, path in enumerate(paths):
        write(path, samples[number * size : (number + 1) * size], **options)
    return paths


def samples_of(dataset):
    """Return a dataset's rows as samples, with its attributes and boxes."""
    corners = ("xmin", "ymin", "xmax", "ymax")
    columns = {"label": dataset.labels, **dataset.attributes}
    return [
        (
            file,
            dataset.read(row),
            {name: column.levels[column.codes[row]] for name, column in columns.items()}
            | dict(zip(corners, dataset.boxes[row].tolist(), strict=True)),
        )
        for row, file in enumerate(dataset.files)
    ]
