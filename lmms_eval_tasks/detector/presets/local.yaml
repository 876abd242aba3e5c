# Small models that run on a CPU and need no key. They show the method; they are too weak to rely on.
models:
  writer: {pretrained: HuggingFaceTB/SmolLM2-360M-Instruct}
  smolvlm2: {pretrained: HuggingFaceTB/SmolVLM2-500M-Video-Instruct, max_pixels: 262144}
decomposer: writer
image:
  object_detector: {pretrained: facebook/detr-resnet-50, threshold: 0.8}
  panel: [smolvlm2]
video:
  panel: [smolvlm2]
  num_frames: 8
audio:
  transcriber: openai/whisper-tiny
  measurements: true
concurrency: 2
