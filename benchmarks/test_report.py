"""The demo's time, and what the page adds to an audit."""

import json

_RENDER = """
import json, sys, time
from ifef.audit.report import build_report
from ifef.workflows.audit_folder import load_evidence

evidence = load_evidence(sys.argv[1])
report = build_report(evidence)
for name in list(sys.modules):
    if name.startswith(("ifef.report", "jinja2", "markupsafe")):
        del sys.modules[name]
start = time.process_time()
from ifef.report.html.audit import render_audit
page = render_audit(report, evidence.pictures)
print(json.dumps({"seconds": time.process_time() - start, "bytes": len(page.encode())}))
"""


def test_the_demo_is_quick_and_its_page_is_a_small_part_of_it(benchmark, timed, figure, tmp_path):
    demo = benchmark.pedantic(lambda: timed("ifef", "demo", "--out", tmp_path / "demo"), rounds=1)
    (script := tmp_path / "render.py").write_text(_RENDER)
    page = json.loads(timed("python", script, tmp_path / "demo").stdout)

    figure("demo, seconds", demo.seconds, at_most=30)
    figure("page with its imports, seconds", page["seconds"])
    figure("page / demo", page["seconds"] / demo.seconds, at_most=0.05)
    figure("page, MB", page["bytes"] / 1e6, at_most=5)
