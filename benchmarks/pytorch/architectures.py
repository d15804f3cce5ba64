"""Checks small models of transformers, diffusers and timm against eager, forward and backward.

Each has seeded weights, compiles into one graph with no fallback, and runs on the simulator with
the option `library` on and then off. It needs requirements/models.txt.
"""

import argparse
import copy
import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import diffusers
import timm
import torch
import transformers
from diffusers.models.autoencoders.vae import Decoder
from torch.utils._pytree import tree_leaves

from mlir_fusion import simulator
from mlir_fusion.torch import record

#: A tensor may be off by this share of its largest element.
TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 2**-4}
#: A gradient that cancels is noise, so each is held to at least this share of the largest.
LEAST_SCALE = 1e-2

#: A model and its keyword arguments.
Example = tuple[Any, dict[str, Any]]

_SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
_ENCODER = _SIZES | {"num_hidden_layers": 1}
_TEXT = _ENCODER | {"vocab_size": 96, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_DECODER = _TEXT | {"num_key_value_heads": 1, "head_dim": 16, "use_cache": False}
_EXPERTS = _DECODER | {"num_experts_per_tok": 2, "moe_intermediate_size": 16}
_BOTH = {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 48}.items()
} | {"d_model": 32, "vocab_size": 96, "use_cache": False}


def _tokens() -> Any:
    return torch.randint(3, 96, (2, 8))


def _make(kind: str, name: str, **config: Any) -> Any:
    auto = getattr(transformers, f"AutoModel{kind}")
    return auto.from_config(transformers.AutoConfig.for_model(name, **config)).eval()


def _text(kind: str, name: str, **config: Any) -> Example:
    tokens, model = _tokens(), _make(kind, name, **config)
    # GPT-2 would log that it has none, and that breaks the graph.
    model.loss_type = model.loss_type or "ForCausalLM"
    return model, {"input_ids": tokens, "labels": tokens}


_causal, _masked = partial(_text, "ForCausalLM"), partial(_text, "ForMaskedLM")


def _experts(name: str, dtype: Any, **config: Any) -> Example:
    model, inputs = _causal(name, **_EXPERTS | config)
    return model.to(dtype), inputs


def _image(name: str, **config: Any) -> Example:
    return _make("", name, **config), {"pixel_values": torch.randn(2, 3, 16, 16)}


def _whisper() -> Example:
    ids = dict.fromkeys(["pad_token_id", "bos_token_id", "decoder_start_token_id"], 0)
    model = _make("", "whisper", num_mel_bins=8, max_source_positions=8, **_BOTH, **ids)
    return model, {"input_features": torch.randn(2, 8, 16), "decoder_input_ids": _tokens()}


def _wav2vec2() -> Example:
    """Its positions come from a convolution under weight norm."""
    convolutions = {"conv_dim": (8, 8), "conv_kernel": (4, 3), "conv_stride": (2, 2)}
    positions = {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2}
    model = _make("", "wav2vec2", **_ENCODER, **convolutions, **positions)
    return model, {"input_values": torch.randn(2, 40)}


def _timm(path: str, **config: Any) -> Example:
    module, name = path.split(".")
    model = getattr(getattr(timm.models, module), name)(num_classes=8, **config)
    return model, {"x": torch.randn(2, 3, 16, 16)}


def _efficientnet() -> Example:
    blocks = [["ds_r1_k3_s1_e1_c8_se0.25"], ["ir_r1_k5_s2_e2_c16_se0.25"]]
    arguments = timm.models.efficientnet.decode_arch_def(blocks)
    sizes = {"stem_size": 8, "num_features": 16}
    return _timm("efficientnet.EfficientNet", block_args=arguments, act_layer="silu", **sizes)


_LEVELS = {"block_out_channels": (8, 8), "layers_per_block": 1, "norm_num_groups": 4}


def _unet() -> Example:
    blocks = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}
    model = diffusers.UNet2DModel(**_LEVELS, **blocks)
    return model, {"sample": torch.randn(2, 3, 8, 8), "timestep": torch.tensor([3, 50])}


def _decoder() -> Example:
    blocks = ("UpDecoderBlock2D",) * 2
    model = Decoder(4, 3, blocks, **_LEVELS)
    return model, {"sample": torch.randn(2, 4, 4, 4)}


def _dit() -> Example:
    model = diffusers.DiTTransformer2DModel(2, 16, num_layers=1, sample_size=8).eval()
    conditions = {"timestep": torch.tensor([3, 50]), "class_labels": torch.tensor([1, 7])}
    return model, {"hidden_states": torch.randn(2, 4, 8, 8), **conditions}


def _flux() -> Example:
    sizes = {"attention_head_dim": 16, "num_attention_heads": 2, "axes_dims_rope": (4, 4, 8)}
    widths = {"in_channels": 8, "joint_attention_dim": 8, "pooled_projection_dim": 8}
    model = diffusers.FluxTransformer2DModel(num_layers=1, num_single_layers=1, **sizes, **widths)
    return model, {
        "hidden_states": torch.randn(2, 6, 8),
        "encoder_hidden_states": torch.randn(2, 4, 8),
        "pooled_projections": torch.randn(2, 8),
        "timestep": torch.tensor([0.01, 0.05]),
        "img_ids": torch.rand(6, 3),
        "txt_ids": torch.rand(4, 3),
    }


_PATCHES = _ENCODER | {"image_size": 16, "patch_size": 4}
_LATENTS = {"kv_lora_rank": 8, "q_lora_rank": 8, "v_head_dim": 16, "num_key_value_heads": 2}
_ROTARY = {"qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "head_dim": 8}
_ROUTING = {"n_routed_experts": 8, "n_group": 2, "topk_group": 1, "first_k_dense_replace": 0}
_T5 = {"d_model": 32, "d_kv": 16, "d_ff": 48, "num_layers": 1, "num_heads": 2, "vocab_size": 96}
_SWIN = {"embed_dim": 16, "depths": [2], "num_heads": [2], "window_size": 2, "patch_size": 4}
_SQUARES = {"img_size": 16, "patch_size": 4, "embed_dim": 32}

ARCHITECTURES: dict[str, Callable[[], Example]] = {
    **{
        name: partial(_causal, name, **_DECODER)
        for name in ("llama", "qwen3", "gemma2", "phi", "olmo2")
    },
    "mistral": partial(_causal, "mistral", sliding_window=4, **_DECODER),
    **{
        name: partial(_causal, name, use_cache=False, **_TEXT)
        for name in ("gpt2", "gpt_neox", "bloom")
    },
    "mixtral": partial(_experts, "mixtral", torch.bfloat16, num_local_experts=4),
    "qwen3_moe": partial(_experts, "qwen3_moe", torch.float32, num_experts=4),
    "gpt_oss": partial(_experts, "gpt_oss", torch.float32, num_local_experts=4, sliding_window=4),
    "deepseek_v3": partial(
        _experts, "deepseek_v3", torch.float32, **_LATENTS, **_ROTARY, **_ROUTING
    ),
    "llama4": partial(
        _causal, "llama4_text", num_local_experts=4, intermediate_size_mlp=48, **_DECODER
    ),
    **{name: partial(_masked, name, **_TEXT) for name in ("bert", "deberta-v2")},
    "t5": partial(_text, "ForSeq2SeqLM", "t5", decoder_start_token_id=0, use_cache=False, **_T5),
    "bart": partial(_text, "ForSeq2SeqLM", "bart", **_BOTH),
    "whisper": _whisper,
    "wav2vec2": _wav2vec2,
    "vit": partial(_image, "vit", **_PATCHES),
    "dinov2": partial(_image, "dinov2", **_PATCHES | {"image_size": 24}),
    "swin": lambda: _image("swin", image_size=16, **_SWIN),
    "convnext": partial(_timm, "convnext.ConvNeXt", depths=(1,) * 4, dims=(8,) * 4, patch_size=1),
    "efficientnet": _efficientnet,
    "mlp_mixer": partial(_timm, "mlp_mixer.MlpMixer", num_blocks=1, **_SQUARES),
    "eva": partial(_timm, "eva.Eva", depth=1, num_heads=2, use_rot_pos_emb=True, **_SQUARES),
    "unet": _unet,
    "vae_decoder": _decoder,
    "dit": _dit,
    "flux": _flux,
}


def _run(model: Any, call: Any, inputs: dict[str, Any]) -> list[list[Any]]:
    """Returns the results, and the gradients of a seeded sum of them."""
    results = [x for x in tree_leaves(call(**inputs)) if torch.is_tensor(x) and x.requires_grad]
    generator = torch.Generator().manual_seed(1)
    weights = [torch.randn(x.shape, generator=generator).to(x.dtype) for x in results]
    trained = [p for p in model.parameters() if p.requires_grad]
    gradients = torch.autograd.grad(results, trained, weights, materialize_grads=True)
    return [[x.detach() for x in results], list(gradients)]


def _find_error(found: list[Any], expected: list[Any]) -> Any:
    least = LEAST_SCALE * max(float(x.abs().max()) for x in expected)
    pairs = ((a.double(), b.double()) for a, b in zip(found, expected, strict=True))
    return torch.stack([(a - b).abs().max() / b.abs().max().clamp(min=least) for a, b in pairs])


def check(name: str, library: bool) -> str:
    """Returns the cells of a table, or raises."""
    torch.manual_seed(0)
    torch.compiler.reset()
    model, inputs = ARCHITECTURES[name]()
    # Some weights start at zero, which would hide what comes before them.
    for weights in model.parameters():
        weights.data += torch.randn_like(weights) / 50
    ours, options = copy.deepcopy(model), {"device": "sim", "fallback": False, "library": library}
    simulator.take_report()
    with record() as graphs:
        compiled = torch.compile(ours, backend="fusion", fullgraph=True, options=options)
        found = _run(ours, compiled, inputs)
    error = torch.cat([*map(_find_error, found, _run(model, model, inputs))]).max()
    if not error <= TOLERANCES[next(model.parameters()).dtype]:
        raise AssertionError(f"it is off by {error:.2g}")
    calls = sum(graph.library_calls.total() for graph in graphs)
    return f"{error:.0e} | {len(simulator.take_report()['kernels'])} | {calls}"


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex on the models' names")
    parser.add_argument("--library", choices=["on", "off"], help="try only this")
    args, failures = parser.parse_args(), []
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    print("| Model | Library | Worst error | Our kernels | Library calls |\n|---|---|--:|--:|--:|")
    for name in filter(partial(re.search, args.pattern), ARCHITECTURES):
        for library in [args.library] if args.library else ["on", "off"]:
            try:
                cells = check(name, library == "on")
            except Exception as error:
                failures.append(f"{name}, library {library}: {type(error).__name__}: {error}")
                cells = f"failed: {' '.join(str(error).split())[:300]} | |"
            print(f"| {name} | {library} | {cells} |", flush=True)
    return "\n".join(failures) or None


if __name__ == "__main__":
    sys.exit(main())
