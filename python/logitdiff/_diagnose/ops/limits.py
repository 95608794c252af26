"""The thresholds of the search for the first wrong op, each with its reason."""

from __future__ import annotations

# The relative RMS error of rounding once, a little rounded up. int8 is for activations in blocks with one scale.
ROUNDING = {"fp16": 2**-12, "bf16": 2**-9, "int8": 2**-7, "fp8": 2**-5}
ROUNDING_OF_DTYPES = {"float16": ROUNDING["fp16"], "bfloat16": ROUNDING["bf16"]}


def rounding_of(precision: str, length: int) -> float:
    """In fp32 a long sum, or an approximate exp, is many roundings. RoPE's angles lose a step for each position."""
    return 2**-24 * max(64, length) if precision == "fp32" else ROUNDING[precision]


# --- Whether a tensor is right. `fit.py` has the formula. ---

# transformers masks a score with the lowest float. Other engines use anything from -10,000 down.
OUR_MASK, THEIR_MASK = -1e29, -1e4
# The variance is about three times a correct port's, so this allows 3.5 times its noise.
MEAN_SQUARED_Z = 4
# A single element may be 10 z off. A dump has a hundred million, and their tails are not normal.
SPARE_SQUARED_Z = 100
# Any element may be off by a quarter of the rounding of its row's typical value.
ROW_FLOOR = 1 / 16
# However noisy an op is, a tensor that is this far off is not known to be its output.
LARGEST_RIGHT_ERROR = 0.2
# Two experts whose scores are closer than this many times their noise may come out in either order.
NEAR_TIE = 6

# --- Pairing. `index.py` defines the measures. ---

# A fused QKV is 18 times as wide as its K where 16 query heads share one of keys.
MOST_FUSED_PARTS = 20
# Fewer columns than this are no part of a fused or padded tensor.
NARROWEST_PART = 4
# Sketches of unrelated tensors agree by 0, give or take 0.1.
LEAST_AGREEMENT = 0.15
# All views that agree this well are on the shortlist, since an engine may hold one tensor many times.
CLOSE_AGREEMENT = 0.85
# A view that is this close is always read whole, to see whether it is right. The closest few others are read too.
CLOSE_DISTANCE = 0.06
FURTHER_VIEWS = 2
# Unrelated tensors of both signs are at 0.7.
FARTHEST_DISTANCE = 0.5
# A tensor that agrees this well is a rising function of the reference's, such as Q times the attention scale.
SAME_ORDER = 0.97

# --- Blame. `search.py` has the rules. ---

# A tensor that is only just not right may be a rare draw of noise. It is blamed only if it explains a worse one.
LEAST_BLAMED_EXCESS = 2
# The sum of the logarithms by which later tensors' errors must fall: one tensor's by a quarter, or several by less.
LEAST_GAIN = 0.3
# Two correct runs of a whole model differ by up to this many roundings.
NOISE_OF_A_RUN = 30
# A tensor whose error is within this share of that of a harmless one in an earlier layer is harmless too.
SAME_ERROR = 0.3
# A tensor that is further than this from an op is its output only if that makes another tensor right.
CLOSE_ERROR = 0.25
# Errors above this are those of unrelated tensors, and their changes mean nothing.
UNRELATED_ERROR = 0.5
# An earlier tensor is the cause of a later one's error if it leaves at most this share of it.
ERROR_LEFT = 0.5
# A difference that the model ignores, such as a constant before a LayerNorm, moves the logits far less than it would
# with random signs.
LEAST_EFFECT = 0.2
# How much of a tensor's effect the port's logits must show. It is 1 for a lone fault, and 0.5 where faults in all
# layers leave nothing of the right logits.
LEAST_SHARE_IN_LOGITS = 0.25
# The same op has the same fault in another layer if it is wrong there, with an error within this factor.
SAME_FAULT = 10
# With a mistake that is its cause, the wrong op must be right by a rounding of this share of its error.
LEFT_BY_A_CAUSE = 0.02
MOST_NAMED = 4
# Bounds on the work: the tensors to try together with one, and the guesses at a tensor that resembles nothing.
MOST_COMPANIONS = 3
MOST_GUESSES = 120
