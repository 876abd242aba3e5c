#!/usr/bin/env bash
# Train SmolVLM2-256M as a verifier by each method on synthetic images, and compare on held-out ones.
# Usage: learning_verifier.sh FOLDER
set -euo pipefail
out="$1" model=HuggingFaceTB/SmolVLM2-256M-Video-Instruct
halluc data synth --benchmark omnihallu --out "$out/data" --samples 250 --directions i2t
train() {
  halluc train verifier --data "$out/data" --pretrained $model --out "$out/$1" "${@:2}" >&2
  halluc detect "$out/data/test.jsonl" --verifier "$out/$1" --mode alone --out "$out/$1.jsonl"
}
# One step too small to change a weight gives the untrained model, asked in the verifier's way.
train untrained --max-steps 1 --learning-rate 1e-30
halluc detect "$out/data/train.jsonl" --out "$out/traces.jsonl"
for method in grpo sft dpo; do
  train $method --method $method --traces "$out/traces.jsonl" --epochs 2 --batch-size 8 --learning-rate 2e-4
  halluc compare "$out/untrained.jsonl" "$out/$method.jsonl"
done
halluc train sweep "$out/grpo" --data "$out/data" --out "$out/sweep"
chosen="$(python -c 'import json, sys; print(json.load(sys.stdin)["chosen"]["threshold"])' <"$out/sweep/sweep.json")"
halluc detect "$out/data/test.jsonl" --out "$out/experts.jsonl"
for threshold in 0.85 "$chosen"; do
  halluc detect "$out/data/test.jsonl" --verifier "$out/grpo" --threshold "$threshold" --out "$out/filter-$threshold.jsonl"
  halluc score "$out/filter-$threshold.jsonl"
  halluc compare "$out/experts.jsonl" "$out/filter-$threshold.jsonl"
done
