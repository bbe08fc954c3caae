import base64
from dataclasses import replace

from ifef.audit.report import build_report
from ifef.core.evidence.evidence import Picture
from ifef.data.predictions import read_predictions
from ifef.workflows.audit.compare import compare_audits
from ifef.workflows.audit_folder import write_audit


def test_the_page_shows_the_picture_of_a_broken_and_of_a_fixed_photo_and_no_other(tmp_path):
    broken, fixed, always_wrong = b"the broken photo", b"the fixed photo", b"wrong for both"
    for name, files, said, pictures in (
        ("before", "dcba", [0, 0, 0, 0], {2: Picture(fixed), 0: Picture(always_wrong)}),
        ("after", "abcd", [1, 1, 0, 0], {0: Picture(broken), 3: Picture(always_wrong)}),
    ):
        labels = [int(file in "bd") for file in files]
        table = {"file": list(files), "label": labels, "prediction": said, "site": list("aabb")}
        evidence = replace(read_predictions(table, by=["site"]), pictures=pictures)
        write_audit(tmp_path / name, evidence, build_report(evidence, notions=(), search=False))

    def shown(**options):
        compare_audits(tmp_path / "before", tmp_path / "after", out=tmp_path / "out", **options)
        page = (tmp_path / "out/comparison.html").read_text()
        return [base64.b64encode(each).decode() in page for each in (broken, fixed, always_wrong)]

    assert shown() == [True, True, False]
    assert shown(images=False) == [False] * 3
