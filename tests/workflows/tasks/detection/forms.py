"""The bundled detector in other makers' layouts, and its data in other formats."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ifef.data.scenes import CLASSES
from ifef.data.scenes.groups import DEMO_DETECTOR
from ifef.workflows.scoring import ModelOptions
from ifef.workflows.tasks.kinds import collect, open_subject
from ifef.workflows.tasks.subject import Request

SIDE, CELLS = 64, 64


def evidence_of(model, data, by=("lighting",), **options):
    """Return an audit's one table, with no report."""
    request = Request(model=Path(model), data=data, options=ModelOptions(**options), by=by)
    return collect(open_subject(request), request)[1][""]


class Export:
    """Appends nodes to the bundled detector, which loses its metadata."""

    def __init__(self):
        self.model = onnx.load(DEMO_DETECTOR)
        del self.model.metadata_props[:]
        for node in self.model.graph.node:
            for names in (node.input, node.output):
                names[:] = [f"own {x}" if x in ("scores", "logits") else x for x in names]
        self.rows = self.op("Transpose", "output0", perm=[0, 2, 1])
        self.centres, self.sides = self.columns(self.rows, 0, 2), self.columns(self.rows, 2, 4)
        self.boxes, self.scores = self.columns(self.rows, 0, 4), self.columns(self.rows, 4, 9)
        half = self.op("Mul", self.sides, np.float32(0.5))
        self.corners = self.join(
            self.op("Sub", self.centres, half), self.op("Add", self.centres, half)
        )
        self.best = self.op("ReduceMax", self.scores, axes=[2])
        self.shares = self.op("Div", self.scores, self.op("Add", self.best, np.float32(1e-9)))

    def op(self, kind, *inputs, **attributes):
        graph = self.model.graph
        name, names = f"n{len(graph.node)}", []
        for at, each in enumerate(inputs):
            names.append(each if isinstance(each, str) else f"{name}.{at}")
            if not isinstance(each, str):
                graph.initializer.append(numpy_helper.from_array(np.asarray(each), names[-1]))
        graph.node.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def columns(self, table, start, stop):
        return self.op("Slice", table, [start], [stop], [-1])

    def join(self, *tables):
        return self.op("Concat", *tables, axis=-1)

    def unit(self, boxes):
        return self.op("Div", boxes, np.float32(SIDE))

    def final(self):
        """Return (n, 4) corners, (n,) scores and (n,) labels after NMS in the graph."""
        surest = self.op("Cast", self.op("Equal", self.scores, self.best), to=TensorProto.FLOAT)
        by_class = self.op("Transpose", self.op("Mul", self.scores, surest), perm=[0, 2, 1])
        limits = [100], np.float32([0.45]), np.float32([0.05])
        kept = self.op("NonMaxSuppression", self.corners, by_class, *limits)
        labels, cells = (self.op("Gather", kept, at, axis=1) for at in (1, 2))
        corners = self.op("Gather", self.op("Gather", self.corners, 0), cells)
        return corners, self.op("GatherND", by_class, kept), labels

    def as_column(self, vector):
        return self.op("Unsqueeze", self.op("Cast", vector, to=TensorProto.FLOAT), [1])

    def batch(self, table):
        return self.op("Unsqueeze", table, [0])

    def queries(self):
        """Return each cell's class scores, with those that NMS would drop set to nearly 0."""
        surest = self.op("Cast", self.op("Equal", self.scores, self.best), to=TensorProto.FLOAT)
        by_class = self.op("Transpose", self.op("Mul", self.scores, surest), perm=[0, 2, 1])
        grid = self.op("Reshape", by_class, [0, 0, 8, 8])
        peaks = self.op("MaxPool", grid, kernel_shape=[3, 3], pads=[1] * 4)
        alone = self.op("Where", self.op("Equal", grid, peaks), grid, np.float32(0))
        rows = self.op("Transpose", self.op("Reshape", alone, [0, 0, -1]), perm=[0, 2, 1])
        return self.op("Clip", rows, np.float32(1e-6), np.float32(0.9999))

    def save(self, path, properties=None, *, batch=1, **outputs):
        graph = self.model.graph
        del graph.output[:]
        for name, source in outputs.items():
            graph.node.append(helper.make_node("Identity", [source], [name], name))
            graph.output.append(onnx.ValueInfoProto(name=name))
        graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
        helper.set_model_props(self.model, properties or {})
        onnx.save(onnx.shape_inference.infer_shapes(self.model), path)
        return path


def v5(e):
    return {"output": e.join(e.boxes, e.best, e.shares)}


def yolox(e):
    cells = np.indices((8, 8))[::-1].reshape(2, -1).T.astype(np.float32)
    offsets = e.op("Sub", e.op("Div", e.centres, np.float32(8)), cells)
    sides = e.op("Log", e.op("Max", e.op("Div", e.sides, np.float32(8)), np.float32(0.01)))
    # The 16 and 4 cells of the two coarser strides find nothing.
    return {"output": e.op("Pad", e.join(offsets, sides, e.best, e.shares), [0, 0, 0, 0, 20, 0])}


def ultralytics_with_nms(e):
    corners, scores, labels = e.final()
    rows = e.op("Pad", e.join(corners, e.as_column(scores), e.as_column(labels)), [0, 0, 300, 0])
    return {"output": e.batch(e.op("Slice", rows, [0], [300], [0]))}


def torchvision(e):
    corners, scores, labels = e.final()
    return {"boxes": corners, "labels": e.op("Add", labels, 1), "scores": scores}


def tensorflow(e):
    corners, scores, labels = e.final()
    return {
        "detection_boxes": e.batch(e.unit(e.op("Gather", corners, [1, 0, 3, 2], axis=1))),
        "detection_classes": e.batch(e.op("Cast", e.op("Add", labels, 1), to=TensorProto.FLOAT)),
        "detection_scores": e.batch(scores),
        "num_detections": e.op("Cast", e.op("Shape", scores), to=TensorProto.FLOAT),
    }


def mmdeploy(e):
    corners, scores, labels = e.final()
    return {"dets": e.batch(e.join(corners, e.as_column(scores))), "labels": e.batch(labels)}


def rt_detr(e):
    """Its boxes are in the pixels of the size that a second input gives."""
    sizes = helper.make_tensor_value_info("orig_target_sizes", TensorProto.INT64, [1, 2])
    e.model.graph.input.append(sizes)
    scale = e.op("Cast", e.op("Tile", sizes.name, [1, 2]), to=TensorProto.FLOAT)
    corners, scores, labels = e.final()
    boxes = e.op("Mul", e.unit(corners), scale)
    return {"labels": e.batch(labels), "boxes": e.batch(boxes), "scores": e.batch(scores)}


def detr(e):
    """A softmax whose last class is no object, and a mask that must be all ones."""
    mask = helper.make_tensor_value_info("pixel_mask", TensorProto.INT64, [1, 64, 64])
    e.model.graph.input.append(mask)
    ones = e.op("Cast", e.op("ReduceMin", mask.name, keepdims=0), to=TensorProto.FLOAT)
    scores = e.queries()
    nothing = e.op("Sub", np.float32(1), e.op("ReduceMax", scores, axes=[2]))
    logits = e.op("Add", e.op("Log", e.join(scores, nothing)), np.float32(8))
    return {"logits": logits, "pred_boxes": e.op("Mul", e.unit(e.boxes), ones)}


def deformable_detr(e):
    scores = e.queries()
    odds = e.op("Div", scores, e.op("Sub", np.float32(1), scores))
    return {"logits": e.op("Log", odds), "pred_boxes": e.unit(e.boxes)}


def results_of(evidence, instances):
    """Return an audit's boxes as a COCO results list."""
    boxes, files = evidence.detections.detected, evidence.detections.photos.files
    ids = {image["file_name"]: image["id"] for image in instances["images"]}
    pixels = 224 * np.c_[boxes.corners[:, :2], boxes.corners[:, 2:] - boxes.corners[:, :2]]
    return [
        {"image_id": ids[files[photo]], "category_id": k + 1, "bbox": bbox, "score": score}
        for photo, k, bbox, score in zip(
            boxes.photos,
            boxes.classes.tolist(),
            pixels.tolist(),
            boxes.scores.tolist(),
            strict=True,
        )
    ]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def copy_photos(rooms, folder):
    return shutil.copytree(rooms, folder, ignore=shutil.ignore_patterns("*.json"))


def _by_photo(instances):
    for image in instances["images"]:
        own = [each for each in instances["annotations"] if each["image_id"] == image["id"]]
        yield Path(image["file_name"]).stem, own


def write_yolo(instances, folder):
    """As in Ultralytics' datasets, a photo with no object has no file."""
    for stem, objects in _by_photo(instances):
        boxes = ((each["category_id"] - 1, *np.divide(each["bbox"], 224)) for each in objects)
        lines = [
            f"{k} {x + w / 2:.6f} {y + h / 2:.6f} {w:.6f} {h:.6f}\n" for k, x, y, w, h in boxes
        ]
        if lines:
            write(folder / f"{stem}.txt", "".join(lines))


def write_voc(instances, folder):
    for stem, objects in _by_photo(instances):
        parts = [
            f"<filename>{stem}.jpg</filename><size><width>224</width><height>224</height></size>"
        ]
        for each in objects:
            x, y, w, h = each["bbox"]
            box = {"xmin": x + 1, "ymin": y + 1, "xmax": x + w, "ymax": y + h}
            parts += [
                f"<object><name>{CLASSES[each['category_id'] - 1]}</name>",
                f"<difficult>{each.get('ignore', 0)}</difficult><bndbox>",
                *(f"<{name}>{value}</{name}>" for name, value in box.items()),
                "</bndbox></object>",
            ]
        write(folder / f"{stem}.xml", f"<annotation>{''.join(parts)}</annotation>")
