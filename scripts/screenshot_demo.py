"""Remake ``docs/images/report.png`` from a new demo: ``python -m scripts.screenshot_demo``."""

import io
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from ifef.workflows.audit.demo import run_demo
from tests.browser import chromium, opened

TARGET = Path(__file__).parents[1] / "docs" / "images" / "report.png"
WIDTH = 1180


def main() -> None:
    with TemporaryDirectory() as folder, chromium() as browser:
        with chdir(folder):
            run_demo("ifef-demo")  # The page's commands name this folder.
        viewport = {"width": WIDTH, "height": 800}
        with opened(browser, Path(folder, "ifef-demo", "report.html"), viewport=viewport) as page:
            key = page.locator("#cells .key").first.bounding_box()
            clip = {"x": 0, "y": 0, "width": WIDTH, "height": key["y"] + key["height"] + 16}
            shot = page.screenshot(
                full_page=True, clip=clip, style="html { scrollbar-gutter: auto !important; }"
            )
    # A palette makes the file a third of the size.
    image = Image.open(io.BytesIO(shot)).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(TARGET, optimize=True)
    print(f"Wrote {TARGET} ({TARGET.stat().st_size:,} bytes).")


if __name__ == "__main__":
    main()
