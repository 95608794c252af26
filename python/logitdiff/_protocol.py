"""The worker's requests and replies. Do not edit: a test writes this file from the types in `protocol.rs`."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    """How the model computes."""

    # If there are any, they replace `mode`: the worker takes one that computes the model's own function.
    baseline_modes: list[str] = field(default_factory=list)
    # Such as "eager" or "chunked:24".
    mode: str
    # "fp32", "bf16", "fp16" or "fp64". With `weights` also "int8" or "fp8", to which the activations are rounded.
    precision: str


@dataclass(frozen=True, kw_only=True)
class Cache:
    """Where results are kept for the next comparison."""

    folder: str
    most_bytes: int


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """What the comparison has shown."""

    # Whether the candidate can score further sequences.
    can_be_asked: bool = False
    # A worker in the caller's own process is handed the run itself, which may have no file.
    candidate_file: str | None = None
    candidate_name: str
    # The options of the comparison, as JSON.
    options: str
    # The precision of its baseline, unless nothing says what that should be.
    precision: str | None = None
    # Its report, as JSON.
    report: str
    # The files of the reference and its baseline, which save a streamed model a reading of its weights.
    trusted_files: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Decode:
    """Asks for the text of ids, with their special tokens."""

    ids: list[int] = field(default_factory=list)
    tokenizer: Tokenizer


@dataclass(frozen=True, kw_only=True)
class Draw:
    """Asks for a picture of shapes and colours, as a `data:` URL. The same size gives the same picture."""

    height: int
    width: int


@dataclass(frozen=True, kw_only=True)
class Encode:
    """Asks for a text's ids, with no BOS or EOS added."""

    text: str
    tokenizer: Tokenizer


@dataclass(frozen=True, kw_only=True)
class Fetch:
    """Asks for a model's weights and settings to be put into the Hugging Face cache. It needs no torch."""

    model: Model


@dataclass(frozen=True, kw_only=True)
class FetchSettings:
    """Asks for some of a model's small files to be put into the Hugging Face cache."""

    model: Model
    patterns: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Fetched:
    """The reply to `Fetch` and `FetchSettings`."""

    folder: str


@dataclass(frozen=True, kw_only=True)
class Ids:
    """The reply to `Encode` and `Process`."""

    ids: list[int] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What the model reads."""

    # For each sequence, the request to a chat route that it starts with. The model's processor reads its pictures.
    chat_requests: list[str] = field(default_factory=list)
    # For each sequence, the index of its first generated token. The mode decode prefills that many.
    prompt_lengths: list[int | None] = field(default_factory=list)
    # A safetensors file of another run's tensors, as NAME.BATCH. The model gets those that it has arguments for.
    tensors_file: str | None = None
    tokens: list[list[int]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Model:
    """Which model is meant."""

    # The name or folder of a LoRA adapter.
    adapter: str | None = None
    # "cpu", "cuda:1", or "auto" to spread it over devices. By default "cuda" if there is one.
    device: str | None = None
    # For a module that the worker was given, its place among those. Nothing is loaded then.
    live_index: int | None = None
    # The most bytes that the command and the worker may hold together. By default it is what is free.
    memory: int | None = None
    # A name on the Hugging Face hub, or a folder.
    name: str
    # A branch, tag or commit on the hub.
    revision: str | None = None
    trust_remote_code: bool = False
    weights: Weights | None = None


@dataclass(frozen=True, kw_only=True)
class NextRun:
    """A run of the same inputs that will probably be wanted next. A streamed model makes it in the same reading."""

    arithmetic: Arithmetic
    file: str


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """What is kept of the model's work."""

    # The paths of modules whose outputs are kept too, where the model has them. `*` is any number.
    activations: list[str] = field(default_factory=list)
    # "blocks", with the routers and gates of a mixture of experts, or "all", with attention and the MLP too.
    layers: str | None = None
    # The names, of the scores or of activations, that stand for one vector of a whole sequence.
    pooled: list[str] = field(default_factory=list)
    # How to get that vector: "mean", "cls", "last" or "max", with ":unit" for a length of 1.
    pooling: str | None = None
    # "logits", or the name of hidden states or embeddings. By default the model's own.
    scores: str | None = None
    # Writes JSON Lines with this many logprobs of each position, in place of safetensors with all logits.
    top_k: int | None = None


@dataclass(frozen=True, kw_only=True)
class Process:
    """Asks for the ids that a model's processor makes of a conversation with pictures."""

    # The conversation, as a request to a chat route.
    body: str
    folder: str


@dataclass(frozen=True, kw_only=True)
class Recorded:
    """The reply to `Score`."""

    from_cache: bool = False
    # Whether the file of `next` was written too.
    has_next: bool = False


@dataclass(frozen=True, kw_only=True)
class Render:
    """Asks for a conversation's prompt."""

    # The conversation, as a request to a chat route.
    body: str
    # Moves today by so many days, and gives it as `date_string` too, as llama.cpp does.
    day: int | None = None
    # Gives the template the arguments of calls as the client's text, and not as objects.
    keeps_arguments_as_text: bool = False
    template: str
    # The special tokens that the template may name, as a JSON object.
    variables: str


@dataclass(frozen=True, kw_only=True)
class Score:
    """Asks for a run. It is declined only where there are `baseline_modes`, and none of them is sound."""

    arithmetic: Arithmetic
    # Where to look for the run first, and to keep it.
    cache: Cache | None = None
    # The file to write. It appears whole or not at all.
    file: str
    inputs: Inputs
    model: Model
    next: NextRun | None = None
    outputs: Outputs
    # Where a streamed model keeps its finished blocks, so that it can go on after an interruption.
    progress: Cache | None = None
    # Makes the run again even if the cache has it, because that entry has proved damaged.
    replace_cached: bool = False


@dataclass(frozen=True, kw_only=True)
class Search:
    """Asks for the cause of a failed comparison. It is declined where no mistake can be replayed in the precision."""

    budget_seconds: float
    comparison: Comparison
    model: Model
    # What reports call the model.
    model_name: str
    # Where to write the measurements of the comparison with the mistakes replayed, if any are named.
    replayed_file: str


@dataclass(frozen=True, kw_only=True)
class Searched:
    """The reply to `Search`."""

    # The report's `diagnosis`, as JSON.
    diagnosis: str
    has_replayed: bool = False
    # Sequences on which the candidate would tell apart the mistakes that fit equally.
    probes: list[list[int]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Text:
    """The reply to `Decode`, `Render`, `Draw` and `Twin`."""

    text: str


@dataclass(frozen=True, kw_only=True)
class Tokenize:
    """Asks for the token ids of prompts. No weights are loaded."""

    # Adds one that is made of the others, and passes each length at which the model changes its ways.
    adds_a_long_one: bool = False
    # Takes each prompt as a user's message, and applies the chat template.
    as_chat: bool = False
    cache: Cache | None = None
    cut_to_context: bool = False
    model: Model
    prompts: list[str | list[int]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Tokenized:
    """The reply to `Tokenize`."""

    tokens: list[list[int]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Tokenizer:
    """A folder's tokenizer.json, perhaps with a change."""

    # Loads it through `AutoTokenizer`, whose classes may replace parts of the file.
    by_transformers: bool = False
    folder: str
    # Leaves out NFC and its like.
    skips_normal_forms: bool = False
    # If there are any, they replace its splitter: patterns that cut a text in turn, before it is spelled as bytes.
    splitter: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Twin:
    """Asks for a twin of a model. No weights are fetched, and the reply is the text of its `twin.json`."""

    # An empty folder to fill.
    folder: str
    model: Model
    # What `twin.json` calls the model.
    name: str
    seed: int


@dataclass(frozen=True, kw_only=True)
class Weights:
    """A checkpoint that is decoded in place of the model's own weights."""

    # The folder of the model's own.
    original: str
    # All files that it consists of.
    origins: list[str] = field(default_factory=list)
    path: str
