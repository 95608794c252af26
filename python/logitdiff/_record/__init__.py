"""Records a transformers model: the `hf:` source.

The command line runs `PYTHON -m logitdiff._record` and writes one JSON object, the job, to its standard input. The
process exits with 0, or with 2 after printing its own message on standard error (130 when interrupted). It writes
nothing to standard output. Progress goes to standard error when that is a terminal. `output` appears whole or not at
all, and a file that was there survives any failure.

A key that is left out or null takes its default.

    model               a name on the Hugging Face hub, or a folder (required)
    output              the file to write (required)
    precision           "fp32" (default), "bf16", "fp16" or "fp64"
    tokens              [[ids], ...]: score exactly these sequences
    prompt_lengths      with `tokens`: for each sequence the index of its first generated token, or null. They are
                        stored, and the decode mode prefills that many tokens.
    prompts             without `tokens`: a list of texts or lists of ids. Without either: the built-in prompts.
    mode                "eager" (default), "sdpa", "batched", "padded", "chunked", "decode", "compiled" or
                        "cuda-graph". Those with a size take it after a colon, as in "chunked:24". See `modes.py`.
    layers              null, "blocks" (with the routers and gates of an MoE) or "all" (attention and MLP too)
    revision            a branch, tag or commit on the hub
    device              "cpu", "cuda:1", "auto" to spread the model over devices; by default "cuda" if there is one
    adapter             a LoRA adapter's name or folder
    weights             a folder with a dequantised checkpoint, to load in place of the model's own weights. The
                        precision may then be "int8" or "fp8", to which the activations are rounded.
    trust_remote_code   true to run code from the model's repository
    top_k               null writes safetensors with full logits; K writes JSON Lines with the top K logprobs
    tokenize_only       true loads no weights, and writes a line of {"tokens": [ids]} for each prompt
"""
