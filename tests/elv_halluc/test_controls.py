import shutil

import numpy as np

from datasets_scripts.synthetic.elv_halluc import FPS, plan_split
from lmms_eval_tasks.elv_halluc.clips import clip_of
from lmms_eval_tasks.elv_halluc.protocol import time_range
from tests.media.test_frames import in_order
from tests.support.data import evaluate, halluc_json
from tests.support.servers import chat_server, completion, text_of

ONE_TOKEN = {"gen_kwargs": "max_new_tokens=1", "limit": 3}


def test_a_clip_holds_its_event_and_no_frame_of_another(small_set):
    video = plan_split("test", 3, 0, 3)[2]
    event, whole = video.events[1], in_order(small_set / video.name).astype(int)
    clip = in_order(clip_of(small_set / video.name, event.start, event.end))
    assert np.abs(clip - whole[event.start * FPS : event.end * FPS]).mean(axis=(1, 2, 3)).max() < 2


def test_clips_are_retimed_at_the_same_density_and_blind_needs_no_video(set_copy, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("ELV_HALLUC_DATA", str(set_copy))
    stock = f"pretrained={tiny('qwen2_5_vl', decisive=True)},device=cpu,device_map=cpu,max_num_frames=2"
    video, bodies = plan_split("test", 3, 0, 3)[0], []
    with chat_server(lambda body: bodies.append(body) or completion("Yes")) as url:
        model_args = f"model=m,base_url={url},num_frames=20"
        evaluate("shared_prefix_api", model_args, "elv_halluc_clip", tmp_path / "clip", limit=3)
        start, end = time_range(video.rows[0]["question"])
        assert time_range(text_of(bodies[0])) == (0, end - start)
        frames = [part for part in bodies[0]["messages"][0]["content"] if part["type"] == "image_url"]
        assert len(frames) == round(20 * (end - start) / video.events[-1].end)
        assert evaluate("qwen2_5_vl", stock, "elv_halluc_clip", **ONE_TOKEN)["triplets_scored"] == 1
        shutil.rmtree(set_copy / "videos")
        evaluate("shared_prefix_api", model_args, "elv_halluc_blind", tmp_path / "blind", limit=3)
    assert isinstance(bodies[-1]["messages"][0]["content"], str)
    assert evaluate("qwen2_5_vl", stock, "elv_halluc_blind", **ONE_TOKEN)["triplets_scored"] == 1
    assert halluc_json("compare", tmp_path / "blind", tmp_path / "clip")["accuracy"] == 0
