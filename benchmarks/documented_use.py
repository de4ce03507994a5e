"""Runs the code of docs/export.md, as it stands there, on photos. It needs only a runtime and Pillow, and not laso.

python benchmarks/documented_use.py tagger.onnx|tagger.tflite PHOTO...

The last line of its output is JSON: the labels, each photo's scores and tags, and the seconds that the photos took.
"""

import contextlib
import json
import os
import pathlib
import re
import shutil
import sys
import tempfile
import time

PAGE = pathlib.Path(__file__).resolve().parents[1] / "docs" / "export.md"
_HEADINGS = {".onnx": "ONNX", ".tflite": "LiteRT"}


def code_under(heading: str) -> str:
    """The page's first block of Python after that heading."""
    return re.search(rf"(?ms)^#+ {heading}\n.*?^```python\n(.*?)^```", PAGE.read_text("utf-8"))[1]


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    model, *photos = (pathlib.Path(argument).resolve() for argument in sys.argv[1:])
    page = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copy(model, f"tagger{model.suffix}")
        shutil.copy(photos[0], "a.jpg")
        for heading in "Running it", _HEADINGS[model.suffix], "Panoramas":
            exec(code_under(heading), page)
        start, cpu_start = time.perf_counter(), time.process_time()
        rows = [page["predict_in_pieces"](page["opened"](photo, int(page["size"]))) for photo in photos]
    results = {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
        "labels": page["labels"],
        "scores": [scores.tolist() for scores, _ in rows],
        "present": [present.tolist() for _, present in rows],
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
