"""A detector on annotated photos: the kind of model whose table has a row an object."""

from ifef.workflows.tasks.subject import Request, Subject


def open_detector(request: Request) -> Subject | None:
    """Open a model that finds objects, or a COCO results file. Return None for a classifier."""
    from ifef.inference.detection.detector import is_detector

    is_file = request.model.name.lower().endswith((".json", ".json.gz"))
    if not is_file and not is_detector(request.loaded, request.options.output):
        return None
    from ifef.workflows.tasks.detection.opening import open_on_photos

    return open_on_photos(request, None if is_file else request.loaded)
