# In UNIHD's style, for images: tools gather evidence, and one model that also sees the image decides.
# UNIHD's scene-text and web-search tools are not included.
models:
  gpt-4.1: {model: gpt-4.1, base_url: "https://api.openai.com/v1"}
decomposer: gpt-4.1
reflect: false
image:
  object_detector: {pretrained: IDEA-Research/grounding-dino-base, threshold: 0.35}
  panel: [gpt-4.1]
vote: false
reasoner: gpt-4.1
reasoner_sees_medium: true
