#!/usr/bin/env bash
# Train SmolVLM2-500M with each DPO mix on synthetic videos, and compare on held-out ones. Usage: learning_dpo.sh FOLDER
set -euo pipefail
out="$1" model=HuggingFaceTB/SmolVLM2-500M-Video-Instruct
halluc data synth --out "$out/data" --videos 20 --train-videos 48 --max-events 3
export ELV_HALLUC_DATA="$out/data"
evaluate() {
  lmms-eval --model shared_prefix --model_args "pretrained=$model,num_frames=4$2" --tasks elv_halluc \
    --gen_kwargs max_new_tokens=8 --output_path "$out/runs/$1" >&2
}
evaluate base ""
for pairs in in out both; do
  halluc train dpo --data "$out/data" --pretrained $model --pairs $pairs --out "$out/$pairs" \
    --num-frames 4 --batch-size 8 --learning-rate 2e-4 >&2
  halluc train preferences "$out/$pairs" --data "$out/data"
  evaluate $pairs ",adapter=$out/$pairs"
  halluc compare "$out/runs/base" "$out/runs/$pairs"
done
