# REQUIRES: sim, package, torch, transformers
# RUN: %python %s %root %lib/libfusion_sim.so
"""The C++ example gives transformers' greedy tokens, for a small random Llama.

A third argument, such as distilbert/distilgpt2, names a model to take instead.
"""

import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel
from transformers.convert_slow_tokenizer import bytes_to_unicode

ROOT, SIMULATOR, *MODEL = sys.argv[1:]
PROMPT, COUNT = "The café's  owner counted 12 cups, and", 6


def save_small_model(folder):
    pairs = "h e", "Ġ c", "T he", "Ġc a", "Ã ©", "' s", "Ġ o", "n e", "Ġ Ġ"
    merges = [tuple(pair.split()) for pair in pairs]
    words = ["<|endoftext|>", *sorted(ByteLevel.alphabet()), *map("".join, merges)]
    tokenizer = transformers.GPT2Tokenizer({word: n for n, word in enumerate(words)}, merges)
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), initializer_range=0.3, eos_token_id=0, **sizes, **heads
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return folder


with tempfile.TemporaryDirectory() as folder:
    name = MODEL[0] if MODEL else save_small_model(folder)
    program = Path(folder) / "text.fusion"
    sys.argv[1:] = [name, str(program), "--length=48"]
    runpy.run_path(f"{ROOT}/examples/generate/export.py", run_name="__main__")

    def generate(temperature):
        command = ["generate", program, PROMPT, str(COUNT), str(temperature), SIMULATOR]
        return subprocess.run(command, capture_output=True, check=True).stdout

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = tokenizer(PROMPT, return_tensors="pt")
    tokens = model.generate(**prompt, max_new_tokens=COUNT, do_sample=False)[0]
    assert len(tokens) == prompt.input_ids.shape[1] + COUNT
    as_byte = {letter: byte for byte, letter in bytes_to_unicode().items()}
    expected = bytes(map(as_byte.get, "".join(tokenizer.convert_ids_to_tokens(tokens)))) + b"\n"
    found = generate(0)
    print(found)
    assert found == expected, (found, expected)
    # At this temperature, all tokens are about as likely.
    assert generate(1000) != expected
