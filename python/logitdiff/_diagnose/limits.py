"""The thresholds that steer the search or decide a proof. `benchmarks/zoo/diagnose.py` scores a change to them.

Most are losses or gains. A loss is about ln(error / noise), so a gain of 0.1 makes the error a tenth smaller, a gain of
0.7 halves it, and a loss of 1 is an error of about three times the noise. `loss.py` has the exact formula.
"""

# The share of the budget that the search for the first wrong op may take, so that known mistakes are still tried.
SHARE_FOR_OPS = 2 / 3

# The loss

# Errors under this many times the noise all get about the same loss. In fp32, a correct port that sums in another order
# can be several times as far off as the baseline is, so differences down there must not rank hypotheses.
SOFTENING_IN_FP32 = 3.0
# In 16 bits the baseline is a fair measure. Only an error well under the noise is chance, and must earn no more.
SOFTENING_IN_16_BITS = 0.5
# The least noise that a run is taken to have, about fp32's rounding. A baseline can equal the reference exactly.
LEAST_NOISE = 1e-7
# Two losses this close count as equal. So a rounder value or a shorter hypothesis may cost this much.
NEGLIGIBLE_LOSS = 0.02

# Where the error is

# A position is *affected* by the fault from this loss on. In 16 bits that is an error of 1.5 times the noise.
AFFECTED_LOSS = 0.35
# The error starts at a position with this loss, if the median of `ONSET_WINDOW` positions from there on is affected.
# The window keeps one noisy position from passing for the start.
ONSET_LOSS = 0.7
ONSET_WINDOW = 4
# A mistake can be too faint to see at its first positions. So windows, chunks and the like are also tried as starting
# up to this many positions before the error does.
ONSET_LAG = 2

# The prefix

# A position's *signal* is its loss above this, which noise alone gives little of.
SIGNAL_THRESHOLD = 0.175
# No position counts for more signal than this, so that one huge error cannot stand in for many positions.
MOST_SIGNAL_OF_A_POSITION = 1.0
# The prefix ends once its signal adds up to this, so after 12 clearly wrong positions. A longer one costs more in every
# trial, and a shorter one ranks hypotheses by chance.
PREFIX_SIGNAL = 12.0
# The fewest tokens of a prefix. Mistakes in positions and attention need some context to differ from each other.
SHORTEST_PREFIX = 16
# A mistake may read this many tokens ahead, as shifted rows do. The last rows of a prefix lack those, and are left out.
LOOK_AHEAD = 2

# Which parameters are fitted. A fit costs many trials, so most are not.

# A parameter is fitted if one of its usual values has this gain,
GAIN_WORTH_FITTING = 0.1
# or if a small change of it moves the logits in a direction that holds this share of the squared error.
SHARE_WORTH_FITTING = 0.1
# Two parameters are fitted together if their two directions hold this share.
SHARE_WORTH_FITTING_A_PAIR = 0.2
# The most fits in one sweep. The most promising come first.
MOST_FITS = 5

# A fit

# The most steps of a fit. It ends sooner, at the first step that gains less than `LEAST_STEP_GAIN`.
MOST_FIT_STEPS = 8
LEAST_STEP_GAIN = 0.01
# The bound on a Gauss-Newton step in ln(value), a factor of 4.5. The slope says little about values further off.
LONGEST_STEP = 1.5
# The least change in ln(value) over which a slope is measured. Over less, it would be mostly rounding.
SHORTEST_SLOPE_STEP = 1e-4
# A step that makes the loss worse is tried again at this multiple of its length.
SHORTER_STEP = 0.3
# Any other step is tried at these multiples too. Noisy slopes, as where a router's choice flips, give short steps.
LONGER_STEPS = (2.5, 6.0)

# Which hypotheses are replayed. A replay runs every token, so most are not.

# A trial is replayed if it leaves less loss than this, and less than `NEAR_MATCH_SHARE` of the loss without mistakes.
# It need not reach 0, since a broken model's own noise may be several times the sound model's.
NEAR_MATCH_LOSS = 1.0
NEAR_MATCH_SHARE = 0.5
# This gain, an error 4.5 times smaller, is no accident. A trial that has it is replayed whatever loss it leaves.
DECISIVE_GAIN = 1.5
# The most replays after one stage.
MOST_REPLAYS = 2
# A single mistake with this gain may be one of two. It is assumed, and a second one is looked for.
PARTIAL_GAIN = 0.12
# The most such mistakes, of those in the whole model, that get a search for a second one.
MOST_PARTIAL_MISTAKES = 2
# The most mistakes of a hypothesis. Each must explain a part of what those before it leave.
MOST_MISTAKES = 4

# What a replay shows. These gains are means over the affected positions of the whole run.

# A replay with less gain explains nothing, and is not shown to the judge.
LEAST_REPLAY_GAIN = 0.1
# A hypothesis that does not reproduce the candidate is still reported, as "not proven", above this gain.
GAIN_WORTH_REPORTING = 0.35
# To reproduce the candidate, a hypothesis may leave this share of the squared error that lay above the noise.
UNEXPLAINED_SHARE = 0.1
# It may always leave this ratio of error to noise, because correct runs reach it.
RATIO_OF_CORRECT_RUNS = 1.12
# It may never leave more than this, however large the error was. What stands further above the noise is a fault.
MOST_RATIO_LEFT = 1.5
# In fp32 it may leave this many times as much, for the same reason as `SOFTENING_IN_FP32`.
ROOM_IN_FP32 = 2.0
# A mistake can make the baseline so noisy that the judge will not pass anything. The gain must then be above this.
GAIN_OVER_NOISY_BASELINE = 1.0

# Alternatives

# An alternative is replayed if its loss on the prefix is within this of the best hypothesis's.
ALTERNATIVE_LOSS = 0.15
# The most alternatives that are replayed, the closest first.
MOST_ALTERNATIVES = 5
# An alternative is ruled out if its loss on the whole run is worse by this many standard errors.
STANDARD_ERRORS_TO_RULE_OUT = 3.0
# Neighbouring positions share their context, so this many count as one independent sample in that standard error.
CORRELATED_POSITIONS = 3
# An error under this loss has so little shape that a mistake in one layer may mimic one in the whole model. The
# likeliest layers are then searched for alternatives too.
FAINT_LOSS = 0.8
# Two hypotheses compute the same function if their logits differ by less than this share, which is fp32's rounding.
SAME_FUNCTION = 1e-4
# Two hypotheses that fit equally are one answer if their kinds and places agree, and their values within this share.
SAME_VALUE = 0.05

# Asking the candidate again

# A probe is this many times as long as the run's longest sequence, since mistakes in positions differ more further on.
PROBE_GROWTH = 4
LONGEST_PROBE = 2048
TOKENS_TO_SPARE = 64
# The token ids of each row on which two hypotheses are compared.
PROBED_IDS = 512
# A probe is worth asking if the wrong hypothesis would be worse on it by several times `NEGLIGIBLE_LOSS`.
LEAST_SEPARATION = 0.08

# Suspects

# Single heads and experts are too many to try all. They get trials in this many of the likeliest layers,
SUSPECTED_LAYERS = 4
# and in each of those, this many of the likeliest heads and as many experts.
SUSPECTED_PARTS = 4
# The ranking reads at most this many tokens, since a backward pass holds every activation in memory.
MOST_TOKENS_FOR_GRADIENTS = 512
# The backward passes that estimate the size of each part's effect. Each costs about as much as a forward pass.
RANDOM_DIRECTIONS = 2
# This share of the mean variance is added to each direction before whitening. The covariance comes from few rows, and
# a direction in which they happen to have no noise would otherwise get all the weight.
SHRINKAGE = 0.3
# A suspect is reported from this lean on, at which its effect could account for a tenth of the squared error.
LEAST_REPORTED_LEAN = 0.32
# The most suspects in a report.
MOST_REPORTED_SUSPECTS = 5

# A streamed model

# One reading of a large model's weights may outlast the budget. A search gets this many in any case: to sweep, to fit,
# to round and to replay.
READINGS_WITHOUT_BUDGET = 4
# A fit tries this many values on each side of its start at once, twice over: near it, and out to a factor of `REACH`.
RUNGS = 8
REACH = 16.0
