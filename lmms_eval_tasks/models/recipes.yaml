# The paper's models and settings. Each entry expands to one recipe for each of its sizes.
#   frames: the paper's number, or absent where it used each model's default
#   fast:   our wrapper; stock: lmms-eval's own. `unavailable` says why a route does not work.
- name: qwen2.5-vl-{size}
  sizes: [3B, 7B, 32B, 72B]
  checkpoint: Qwen/Qwen2.5-VL-{size}-Instruct
  frames: 256
  # 128 x 28 x 28 pixels a frame. The wrapper's default minimum is above that, and would stop it.
  fast: {arguments: &qwen_pixels {max_pixels: 100352, min_pixels: 3136}}
  stock: {wrapper: qwen2_5_vl, frames_argument: max_num_frames, arguments: *qwen_pixels}

- name: internvl3-{size}
  sizes: [1B, 2B, 8B, 14B, 38B, 78B]
  checkpoint: OpenGVLab/InternVL3-{size}-hf
  frames: 64
  stock: {wrapper: internvl_hf, needs: torchcodec}

- name: smolvlm2-2.2b
  checkpoint: HuggingFaceTB/SmolVLM2-2.2B-Instruct
  stock:
    unavailable: lmms-eval's `huggingface` wrapper loads SmolVLM2 without its language head. Leave out --stock.

- name: llava-onevision-7b
  checkpoint: llava-hf/llava-onevision-qwen2-7b-ov-hf
  stock: {wrapper: llava_hf, force_simple: true, frames_argument: max_frames_num, arguments: {device_map: auto}}

- name: llava-video-7b
  checkpoint: lmms-lab/LLaVA-Video-7B-Qwen2
  fast:
    unavailable: This checkpoint is not in transformers' format. Use --stock, with LLaVA-NeXT's `llava` package.
  stock:
    wrapper: llava_vid
    frames_argument: max_frames_num
    needs: llava
    arguments: {conv_template: qwen_1_5}
    note: >-
      LLaVA-NeXT may not import with this version of transformers. If so, get the replies in an environment of its own,
      add them to the question file as model_response, and run `halluc score`.

- name: video-chatgpt-7b
  checkpoint: MBZUAI/Video-ChatGPT-7B
  fast: &video_chatgpt
    unavailable: >-
      Nothing here runs Video-ChatGPT: it has no transformers port, and lmms-eval's wrapper does not import.
      Get its replies with its authors' code, add them to the question file as model_response, and run `halluc score`.
  stock: *video_chatgpt

- name: gpt-4o
  checkpoint: gpt-4o-2024-11-20
  frames: 50
  fast: {wrapper: shared_prefix_api, checkpoint_argument: model}
  stock:
    wrapper: openai
    checkpoint_argument: model
    frames_argument: max_frames_num
    arguments: {timeout: 300}
    note: The stock wrapper sends frames without their times, and without the paper's sentence on the video's length.

- name: gemini-2.5-flash
  checkpoint: gemini-2.5-flash
  note: Gemini drafted the benchmark's captions, so its score is not comparable with other models'.
  generation: {max_new_tokens: 8192}
  fast:
    wrapper: shared_prefix_api
    checkpoint_argument: model
    arguments: {base_url: "https://generativelanguage.googleapis.com/v1beta/openai", num_frames: 50}
    note: The paper gives no settings for it. This route sends 50 timed frames, as for GPT-4o.
  stock:
    wrapper: gemini
    checkpoint_argument: model
    frames_argument: null
    needs: google.genai
    note: The stock wrapper uploads the whole video, with its sound.

- &qwen3
  name: qwen3-vl-{size}-instruct
  sizes: [2B, 4B, 8B, 32B, 30B-A3B, 235B-A22B]
  checkpoint: Qwen/Qwen3-VL-{size}-Instruct
  note: The paper's settings for Qwen3-VL are not known. These are Qwen2.5-VL's frames and tokens a frame.
  frames: 256
  fast: {arguments: &qwen3_pixels {max_pixels: 131072, min_pixels: 4096}}
  stock: {wrapper: qwen3_vl, frames_argument: max_num_frames, arguments: *qwen3_pixels}

- <<: *qwen3
  name: qwen3-vl-{size}-thinking
  checkpoint: Qwen/Qwen3-VL-{size}-Thinking
  generation: {max_new_tokens: 8192}

- &rope
  name: qwen2-vl-m-rope
  checkpoint: Wiselnn/Qwen2-VL-m_rope-128frames-8k-context-330k-llava-video
  note: The paper gives no frames or pixels for the RoPE comparison. These are Qwen2.5-VL's.
  frames: 256
  fast: {arguments: {<<: *qwen_pixels, rope: mrope}}
  stock: {wrapper: qwen2_vl, frames_argument: max_num_frames, arguments: *qwen_pixels}

- <<: *rope
  name: qwen2-vl-vanilla-rope
  checkpoint: Wiselnn/Qwen2-VL-vanilla_rope-128frames-8k-context-330k-llava-video
  fast: {arguments: {<<: *qwen_pixels, rope: vanilla}}
  stock: &only_mrope
    unavailable: The stock wrapper would silently give this checkpoint M-RoPE, which it was not trained with. Leave out --stock.

- <<: *rope
  name: qwen2-vl-tad-rope
  checkpoint: Wiselnn/Qwen2-VL-tad_rope-128frames-8k-context-330k-llava-video
  fast: {arguments: {<<: *qwen_pixels, rope: tad}}
  stock: *only_mrope

- <<: *rope
  name: qwen2-vl-videorope
  checkpoint: Wiselnn/Qwen2-VL-videorope-128frames-8k-context-330k-llava-video
  fast: {arguments: {<<: *qwen_pixels, rope: videorope}}
  stock: *only_mrope
