"""Each task's data."""

from collections.abc import Callable
from functools import partial

from lmms_eval_tasks.elv_halluc.dataset import Benchmark, load, load_from_environment


def load_synthetic() -> Benchmark:
    from datasets_scripts.synthetic.elv_halluc import default_set

    return load(str(default_set()))


LOADERS: dict[str, Callable[[], Benchmark]] = {
    "elv_halluc": load_from_environment,
    "elv_halluc_blind": partial(load_from_environment, with_videos=False),
    "elv_halluc_clip": load_from_environment,
    "elv_halluc_synthetic": load_synthetic,
}
