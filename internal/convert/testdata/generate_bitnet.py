"""Writes a tiny random BitNet model beside this script, packed as Microsoft's is, with transformers' logits.

logits.f32 is without the rounding of each matrix's input, and rounded.f32 with it. Run it with a Python that has
torch, accelerate and transformers 5, and with TORCHDYNAMO_DISABLE=1.
"""

from typing import Any

import numpy as np
import torch
import transformers
from generate import COMMON, HERE, TOKENS, save_tokenizer
from safetensors.torch import save_file
from transformers.integrations.bitnet import pack_weights

FOLDER = HERE / "bitnet"
SIZES: dict[str, Any] = {"hidden_size": 128, "intermediate_size": 256, "head_dim": 32, "tie_word_embeddings": True}
PACKING = {"quant_method": "bitnet", "linear_class": "autobitlinear", "quantization_mode": "offline"}


def randomize(model: Any) -> dict[str, torch.Tensor]:
    """Gives the model ternary matrices, and returns its tensors as they are published."""
    stored = {}
    for key, weight in model.named_parameters():
        if "_proj" in key:
            levels = torch.randint_like(weight, -1, 2)
            scale = (0.08 + 0.06 * torch.rand(1)).bfloat16()
            weight.copy_(levels * scale.float())
            stored[key] = pack_weights(levels.to(torch.int8))
            stored[key + "_scale"] = scale
        else:
            stored[key] = (float("norm" in key) + 0.2 * torch.randn_like(weight)).bfloat16()
            weight.copy_(stored[key])
    return stored


def widen(module: Any) -> None:
    """Unpacked weights load as bfloat16 whatever is asked for."""
    for weight in [*module.parameters(recurse=False), *module.buffers(recurse=False)]:
        weight.data = weight.data.float()


def save_logits(model: Any, name: str) -> None:
    logits = model.eval()(torch.tensor([TOKENS])).logits[0]
    logits.numpy().astype(np.dtype("<f4")).tofile(FOLDER / name)


def main() -> None:
    t: Any = transformers
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = t.BitNetForCausalLM(t.BitNetConfig(**(COMMON | SIZES), architectures=["BitNetForCausalLM"]))
    stored = randomize(model)
    model.config.quantization_config = PACKING
    model.config.save_pretrained(FOLDER)
    save_file(stored, FOLDER / "model.safetensors", metadata={"format": "pt"})
    save_tokenizer("llama3", FOLDER)
    save_logits(model, "logits.f32")
    save_logits(t.BitNetForCausalLM.from_pretrained(FOLDER, dtype=torch.float32).apply(widen), "rounded.f32")


if __name__ == "__main__":
    main()
