"""The detector's throughput against a server of fixed latency, and the cost of more claims with local experts.

python -m tests.benchmarks.detector VIDEO TEXTS, a file with a text on each line
"""

import os
import sys
import tempfile
from pathlib import Path

import PIL.Image

from lmms_eval_tasks.detector import Case, Claim, Detector
from tests.benchmarks.harness import measured
from tests.detector.support import judging_server, served_config

LATENCY_S = 0.2


def throughput():
    with tempfile.TemporaryDirectory() as scratch, judging_server(latency=LATENCY_S) as (url, _):
        image, config, seconds = Path(scratch, "a.jpg"), served_config(Path(scratch), url), []
        PIL.Image.effect_noise((640, 480), 20).convert("RGB").save(image)
        for concurrency, count in ((1, 8), (16, 128)):
            detector = Detector(config, concurrency=concurrency)
            detector.detect(Case(image, "It is red."))
            cases = [Case(image, f"Thing {n} is red and it is big and it is blue and it is old.") for n in range(count)]
            with measured() as figures:
                assert not any(result.failed_calls for result in detector.detect_all(cases, resume=False))
            seconds.append(figures["wall"] / count)
    print(
        f"At {LATENCY_S} s a call: {seconds[0]:.2f} s a sample in sequence; {seconds[0] / seconds[1]:.0f}x "
        "as fast by default."
    )


def more_claims(video):
    things = ["man", "red car", "table", "dog", "bottle", "window", "blue door", "shelf", "bicycle", "tall tree"]
    detector, seconds = Detector("local"), []
    for count in (1, 1, 10):  # the first also loads the model
        claims = [Claim(text=f"A {thing} can be seen near the camera.") for thing in things[:count]]
        seconds.append(detector.detect(Case(video, "A video.", claims)).seconds)
    print(f"Local experts on a video: one claim {seconds[1]:.1f} s; ten cost {seconds[2] / seconds[1]:.2f}x that.")


def local_decomposer(texts):
    detector, seconds = Detector("local"), []
    detector.models["writer"].engine()
    for blocks in ([[text] for text in texts], [texts]):
        with tempfile.TemporaryDirectory() as os.environ["HALLUC_CACHE"], measured() as figures:
            for block in blocks:
                assert all(draft.claims for draft in detector.claims_in_all([(text, "image") for text in block]))
        seconds.append(figures["wall"] / len(texts))
    print(f"Local decomposer: {seconds[1]:.1f} s a text, {seconds[0] / seconds[1]:.1f}x as fast as one at a time.")


if __name__ == "__main__":
    throughput()
    more_claims(Path(sys.argv[1]))
    local_decomposer(Path(sys.argv[2]).read_text(encoding="utf-8").splitlines())
