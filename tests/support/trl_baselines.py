"""What a user would otherwise run: TRL's own trainers, with a plain collator for video."""

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForImageTextToText, AutoProcessor
from trl import DPOConfig, DPOTrainer

from tests.support import plain


def language_lora(model, rank=16):
    inside = set(model.get_decoder().modules())
    targets = [name for name, module in model.named_modules() if module in inside and type(module) is torch.nn.Linear]
    return LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets)


def video_collator(processor, num_frames):
    """Decodes each pair's video once; TRL's batch is all chosen rows, then all rejected rows."""

    def collate(rows):
        prompts = [plain.video_inputs(processor, row["images"], row["prompt"], num_frames) for row in rows]
        sequences = []
        for side in ("chosen", "rejected"):
            for row, prompt in zip(rows, prompts, strict=True):
                chat = plain.chat("video", row["prompt"])
                asked = processor.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
                reply = {"role": "assistant", "content": [{"type": "text", "text": row[side]}]}
                text = processor.apply_chat_template([*chat, reply], tokenize=False)[len(asked) :]
                sequences.append(
                    (prompt["input_ids"][0].tolist(), processor.tokenizer.encode(text, add_special_tokens=False))
                )

        def padded(lists):
            return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, lists)), batch_first=True)

        media = {n: torch.cat([p[n] for p in prompts] * 2) for n in prompts[0] if n.startswith("pixel")}
        return media | {
            "input_ids": padded([asked + reply for asked, reply in sequences]),
            "attention_mask": padded([[1] * len(asked + reply) for asked, reply in sequences]),
            "completion_mask": padded([[0] * len(asked) + [1] * len(reply) for asked, reply in sequences]),
        }

    return collate


def dpo_trainer(checkpoint, examples, num_frames, dtype, folder, **arguments):
    model = AutoModelForImageTextToText.from_pretrained(checkpoint, dtype=dtype)
    processor = AutoProcessor.from_pretrained(checkpoint)
    # TRL leaves tokenising to the collator only if a column is named `images`.
    rows = [
        {"images": str(e.medium.path), "prompt": e.pair.prompt, "chosen": e.pair.chosen, "rejected": e.pair.rejected}
        for e in examples
    ]
    config = DPOConfig(
        str(folder),
        max_length=None,
        bf16=False,
        use_cpu=not torch.cuda.is_available(),
        report_to="none",
        save_strategy="no",
        gradient_checkpointing=torch.cuda.is_available(),
        **arguments,
    )
    collator = video_collator(processor, num_frames)
    return DPOTrainer(
        model,
        None,
        config,
        collator,
        Dataset.from_list(rows),
        processing_class=processor,
        peft_config=language_lora(model),
    )
