"""Qwen2.5-VL-7B's architecture with random weights, on a GPU: its recipe against the stock wrapper, and DPO.

python -m tests.benchmarks.full_size DATA [evaluation long_replies dpo]
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

from lmms_eval_tasks.models.recipes import find_recipe
from tests.benchmarks.harness import in_new_process, measured, three_rows, time_wrapper

TEXT = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28, "vocab_size": 152064}
TEXT |= {"num_attention_heads": 28, "num_key_value_heads": 4, "layer_types": None, "max_position_embeddings": 128000}
TEXT["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]}
VISION = {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16, "out_hidden_size": 3584}
VISION["fullatt_block_indexes"] = [7, 15, 23, 31]


def build(folder):
    import torch
    import transformers as tf

    from tests.support import checkpoints

    checkpoints.build("qwen2_5_vl", folder)
    config, spread = tf.AutoConfig.from_pretrained(folder).to_dict(), {"initializer_range": 0.02}
    config["text_config"] |= TEXT | spread
    config["vision_config"] |= VISION | spread
    with torch.device("cuda"):
        model = tf.AutoModelForImageTextToText.from_config(tf.Qwen2_5_VLConfig(**config), dtype=torch.bfloat16)
    model.generation_config = tf.GenerationConfig.from_pretrained(folder)
    model.save_pretrained(folder)


def evaluation(data, model, tokens=2):
    """Random weights never stop. A real answer is a word and an end token."""
    recipe, timed = find_recipe("qwen2.5-vl-7b"), partial(time_wrapper, max_new_tokens=tokens)

    def side(stock, rows, **more):
        given = recipe.model_arguments(stock, None, {"pretrained": model, **more})
        return in_new_process(
            timed, data, recipe.route(stock).wrapper, ",".join(map("{0[0]}={0[1]}".format, given.items())), rows
        )

    stock, ours = side(True, three_rows(data)), side(False, None, resume="false")
    print(
        f"Replies of {tokens} tokens: 24 questions take {24 * stock['wall']:.0f} s stock (three timed, scaled up) and "
        f"{24 * ours['wall']:.1f} s shared: {stock['wall'] / ours['wall']:.1f}x. GPU memory {ours['peak']:.1f} GiB, "
        f"{ours['peak'] / stock['peak']:.2f}x.",
        flush=True,
    )


def train(data, model):
    from tests.support.data import halluc

    with tempfile.TemporaryDirectory() as scratch, measured() as figures:
        os.environ["HALLUC_CACHE"] = scratch
        halluc("train", "dpo", "--data", data, "--pretrained", model, "--max-steps", 3, "--out", Path(scratch, "out"))
    return figures


def dpo(data, model):
    figures = in_new_process(train, data, model)
    print(f"DPO, default settings: 48 pairs in {figures['wall']:.0f} s in all, GPU memory {figures['peak']:.1f} GiB.")


def main():
    jobs = {"evaluation": evaluation, "long_replies": partial(evaluation, tokens=128), "dpo": dpo}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    parser.add_argument("--model", help="a checkpoint to use in place of the random one")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not args.model:
            in_new_process(build, folder)
        for job in args.jobs:
            jobs[job](args.data, args.model or folder)


if __name__ == "__main__":
    main()
