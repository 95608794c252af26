"""What models commonly call their parts, in any library."""

import re

SUBLAYERS = {
    "attention": ("self_attn", "attn", "attention", "self_attention", "linear_attn"),
    "mlp": ("mlp", "feed_forward", "ffn", "block_sparse_moe", "moe"),
}
TOWERS = re.compile("vision|visual|image|audio")
