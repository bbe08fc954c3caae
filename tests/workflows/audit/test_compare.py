import base64
from dataclasses import replace

from ifef.audit.report import build_report
from ifef.core.evidence.evidence import Picture
from ifef.data.predictions import read_predictions
from ifef.workflows.audit.compare import compare_audits
from ifef.workflows.audit_folder import write_audit


def test_the_page_shows_the_later_audits_picture_of_a_flip_and_no_other(tmp_path):
    flipped, always_wrong = b"the flipped photo", b"a photo that both get wrong"
    pictures = {0: Picture(flipped, None), 3: Picture(always_wrong, None)}
    for name, said in (("before", [0, 1, 0, 0]), ("after", [1, 1, 0, 0])):
        table = {"label": [0, 1, 0, 1], "prediction": said, "site": list("aabb")}
        evidence = read_predictions(table, by=["site"])
        evidence = replace(evidence, pictures=pictures if name == "after" else {})
        write_audit(tmp_path / name, evidence, build_report(evidence, notions=(), search=False))

    compare_audits(tmp_path / "before", tmp_path / "after", out=tmp_path / "out")

    page = (tmp_path / "out/comparison.html").read_text()
    assert base64.b64encode(flipped).decode() in page
    assert base64.b64encode(always_wrong).decode() not in page
