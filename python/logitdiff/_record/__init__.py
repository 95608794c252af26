"""Records a transformers model: the `hf:` source.

The command line runs `PYTHON -m logitdiff._record` and writes jobs to its standard input, one JSON object a line. It
answers each on standard output with `{"cached": true or false}`, and keeps the model for the next. It exits with 0
when its input ends, or with 2 after printing its own message on standard error (130 when interrupted). `output` appears
whole or not at all, and a file that was there survives any failure.

A key that is left out or null takes its default.

    version             the program's, which must be the package's
    model               a name on the Hugging Face hub, or a folder (required)
    output              the file to write (required)
    precision           "fp32" (default), "bf16", "fp16" or "fp64"
    tokens              [[ids], ...]: score exactly these sequences
    prompt_lengths      with `tokens`: for each sequence the index of its first generated token, or null. They are
                        stored, and the decode mode prefills that many tokens.
    prompts             without `tokens`: a list of texts or lists of ids. Without either: the built-in prompts.
    inputs              a safetensors file of another run's tensors, as NAME.BATCH. Those that are named for an argument
                        of the model are passed to it.
    scores              what to keep: "logits", or the name of hidden states or embeddings. By default the model's own.
    pooled              the names, of the scores or of activations, that stand for one vector of a whole sequence
    pooling             how to get that vector: "mean", "cls", "last" or "max", with ":unit" for a length of 1
    activations         paths of modules whose outputs are kept too, where the model has them. `*` is any number.
    mode                "eager" (default), "sdpa", "batched", "padded", "chunked", "decode", "compiled" or
                        "cuda-graph". Those with a size take it after a colon, as in "chunked:24". See `modes.py`.
    modes               for a baseline: one of these that is sound for the model. If none is, `output` is empty.
    layers              null, "blocks" (with the routers and gates of an MoE) or "all" (attention and MLP too)
    revision            a branch, tag or commit on the hub
    device              "cpu", "cuda:1", "auto" to spread the model over devices; by default "cuda" if there is one
    adapter             a LoRA adapter's name or folder
    weights             a folder with a dequantised checkpoint, to load in place of the model's own weights. The
                        precision may then be "int8" or "fp8", to which the activations are rounded.
    checkpoint          the file or folder that those weights came from
    trust_remote_code   true to run code from the model's repository
    top_k               null writes safetensors with full logits; K writes JSON Lines with the top K logprobs
    tokenize_only       true loads no weights, and writes a line of {"tokens": [ids]} for each prompt
    cache               {"folder": ..., "most_bytes": ...}: where to look for the result first, and to keep it
    chat                true takes each prompt as a user's message, and applies the chat template
"""
