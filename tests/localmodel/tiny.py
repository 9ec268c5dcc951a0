"""A model of the SmolLM2 family with random weights, small enough to make in a test."""

import json

import numpy as np

WIDTH, HEADS = 32, 2
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]


def byte_tokens():
    """GPT-2's alphabet: printable bytes stand for themselves, and the rest follow from U+0100."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    return [*map(chr, printable), *(chr(256 + n) for n in range(256 - len(printable)))]


def write_model(folder, **overrides):
    """Returns the weights, which bfloat16 holds exactly."""
    tokens = [*SPECIAL, *byte_tokens(), "ab"]
    config = {
        "model_type": "llama",
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": HEADS,
        "num_key_value_heads": HEADS,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "rope_theta": 130000,
        "vocab_size": len(tokens),
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    tokenizer = {
        "added_tokens": [{"id": n, "content": text} for n, text in enumerate(SPECIAL)],
        "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
        "model": {"vocab": {text: n for n, text in enumerate(tokens)}, "merges": [["a", "b"]]},
    }
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config | overrides))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    weights = _weights(len(tokens), favourite=tokens.index("ab"))
    _write_safetensors(folder / "model.safetensors", weights)
    return weights


def _weights(vocabulary, favourite):
    """Every token points along one axis, and `favourite` most of all, so that is all the model says."""
    random = np.random.default_rng(0)
    matrices = [*(f"self_attn.{n}_proj" for n in "qkvo"), *(f"mlp.{n}_proj" for n in ("gate", "up", "down"))]
    norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"]
    weights = {f"layers.0.{name}": random.integers(-64, 64, (WIDTH, WIDTH)) / 4096 for name in matrices}
    weights |= {name: np.ones(WIDTH) for name in norms}
    embeddings = weights["embed_tokens"] = random.integers(-64, 64, (vocabulary, WIDTH)) / 4096
    embeddings[:, 0] = 1
    embeddings[favourite, 0] = 2
    return {f"model.{name}.weight": values.astype(np.float32) for name, values in weights.items()}


def _write_safetensors(file, weights):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in weights.items():
        raw = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": [len(data), len(data + raw)]}
        data += raw
    encoded = json.dumps(header).encode()
    file.write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)
