"""Converts a model of the SmolLM2 family from safetensors to a 4-bit GGUF file, without torch."""

import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Quantization
from numpy.typing import NDArray

from agentsite.localmodel.child import Report, UnusableModel

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_SMOLLM_PRETOKENIZERS = ["Digits", "ByteLevel"]


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    stored: NDArray[Any]  # mapped from the file, not read

    def values(self) -> NDArray[np.float32]:
        if self.dtype == "BF16":  # the upper half of a float32
            return (self.stored.astype(np.uint32) << 16).view(np.float32)
        return self.stored.astype(np.float32)


def check_config(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's configuration and its tokenizer. Another family would convert, but output garbage."""
    config, tokenizer = (
        json.loads((folder / f"{name}.json").read_bytes()) for name in ("config", "tokenizer")
    )
    steps = [step["type"] for step in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())]
    if config.get("model_type") != "llama" or config.get("rope_scaling") or steps != _SMOLLM_PRETOKENIZERS:
        raise UnusableModel(
            "Only SmolLM2 models are converted from safetensors. Name a GGUF version of this one."
        )
    return config, tokenizer


def convert(folder: Path, target: Path, report: Report) -> None:
    config, tokenizer = check_config(folder)
    tensors = [tensor for file in sorted(folder.glob("model*.safetensors")) for tensor in read_tensors(file)]
    if not tensors:
        raise UnusableModel(f"{folder.name} holds no model.safetensors.")
    writer = gguf.GGUFWriter(target, "llama")
    _describe_model(writer, config)
    _describe_tokenizer(writer, config, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for tensor in tensors:
        kind = _quantization(tensor)
        shape = gguf.quant_shape_to_byte_shape(tensor.stored.shape, kind)
        name = names.get_name(tensor.name, try_suffixes=[".weight", ".bias"]) or tensor.name
        writer.add_tensor_info(name, shape, np.dtype(np.uint8), math.prod(shape), kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for done, tensor in enumerate(tensors):  # one at a time, to need little memory
        report("converting", done / len(tensors))
        writer.write_tensor_data(gguf.quantize(_in_llamacpp_layout(tensor, config), _quantization(tensor)))
    writer.close()
    with target.open("r+b") as written:
        os.fsync(written.fileno())


def read_tensors(file: Path) -> Iterator[Tensor]:
    """Parse a JSON header, then raw arrays. The safetensors package cannot load bfloat16 into numpy."""
    content = np.memmap(file, mode="r")
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    for name, entry in json.loads(content[8:start].tobytes()).items():
        if name != "__metadata__":
            first, last = entry["data_offsets"]
            stored = content[start + first : start + last].view(_STORED_AS[entry["dtype"]])
            yield Tensor(name, entry["dtype"], stored.reshape(entry["shape"]))


def _quantization(tensor: Tensor) -> Quantization:
    if tensor.stored.ndim == 1:
        return Quantization.F32
    return Quantization.Q4_0 if ".layers." in tensor.name else Quantization.Q8_0


def _in_llamacpp_layout(tensor: Tensor, config: dict[str, Any]) -> NDArray[np.float32]:
    """llama.cpp's rotary embedding pairs adjacent rows of a head; the original pairs its two halves."""
    values = tensor.values()
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    if count := heads.get(tensor.name.split(".")[-2]):
        return values.reshape(count, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
    return values


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    added = {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    tokens = {number: text for text, number in tokenizer["model"]["vocab"].items()} | added
    numbers = range(config["vocab_size"])
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens.get(number, f"[PAD{number}]") for number in numbers])
    writer.add_token_types([gguf.TokenType.CONTROL if n in added else gguf.TokenType.NORMAL for n in numbers])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
