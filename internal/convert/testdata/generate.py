"""Writes tiny random models beside this script, each with the logits that transformers gives for TOKENS.

Run it with a Python that has torch and transformers 5.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import pre_tokenizers

HERE = Path(__file__).parent
VOCABULARY = 264
TOKENS = [(7 + 37 * i) % VOCABULARY for i in range(24)]  # tokens() in logits_test.go is the same list
COMMON: dict[str, Any] = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 256,
    "bos_token_id": None,
    "eos_token_id": 257,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 64}
QWEN35 = COMMON | {
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]},
}
VISION = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "out_hidden_size": 32, "patch_size": 2, "num_position_embeddings": 4}
EXPERTS: dict[str, Any] = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
SHARED_EXPERT: dict[str, Any] = {"shared_expert_intermediate_size": 24}


def models() -> dict[str, Any]:
    t: Any = transformers
    return {
        "llama3": t.LlamaForCausalLM(t.LlamaConfig(**COMMON, rope_parameters=LLAMA3_ROPE, attention_bias=True, mlp_bias=True)),
        "qwen2": t.Qwen2ForCausalLM(t.Qwen2Config(**COMMON, tie_word_embeddings=True)),
        "qwen3": t.Qwen3ForCausalLM(t.Qwen3Config(**COMMON, rope_parameters=YARN, tie_word_embeddings=True)),
        "qwen35": t.Qwen3_5ForConditionalGeneration(t.Qwen3_5Config(text_config=QWEN35, vision_config=VISION)),
        "qwen3moe": t.Qwen3MoeForCausalLM(t.Qwen3MoeConfig(**COMMON, **EXPERTS, norm_topk_prob=True)),
        "qwen35moe": t.Qwen3_5MoeForCausalLM(t.Qwen3_5MoeTextConfig(**QWEN35, **EXPERTS, **SHARED_EXPERT)),
    }


def save_tokenizer(name: str, folder: Path) -> None:
    """Saves a byte-level tokenizer with one merge and three added tokens, which leaves four ids unused."""
    t: Any = transformers
    kind = {"llama3": t.GPT2Tokenizer, "qwen35": t.Qwen3_5Tokenizer, "qwen35moe": t.Qwen3_5Tokenizer}.get(name, t.Qwen2Tokenizer)
    symbols = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "ab", "<|endoftext|>"]
    tokenizer = kind(vocab={symbol: i for i, symbol in enumerate(symbols)}, merges=[("a", "b")])
    tokenizer.add_tokens(["<|im_end|>", "<think>"])
    tokenizer.chat_template = "{% for m in messages %}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    tokenizer.save_pretrained(folder)


def main() -> None:
    for name, model in models().items():
        torch.manual_seed(0)
        folder = HERE / name
        with torch.no_grad():
            for key, weight in model.named_parameters():
                # Fresh norms and biases are constant, which would hide mistakes in their order.
                noise = torch.randn_like(weight)
                is_scale = "norm" in key and ("qwen35" not in name or "linear_attn" in key)
                weight.copy_((float(is_scale) + 0.2 * noise).bfloat16())
            logits = model.eval()(torch.tensor([TOKENS])).logits[0]
        # The original format has a tensor for each expert, and the other has one for all.
        shard_size = "30KB" if name == "qwen3" else "1GB"
        model.bfloat16().save_pretrained(folder, max_shard_size=shard_size, save_original_format=name != "qwen35moe")
        save_tokenizer(name, folder)
        logits.numpy().astype(np.dtype("<f4")).tofile(folder / "logits.f32")


if __name__ == "__main__":
    main()
