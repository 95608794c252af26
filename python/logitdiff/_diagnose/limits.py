"""Every number that steers the search or decides a proof.

A loss is the mean logarithm of the error over the noise, so a difference of 0.1 is a tenth of the error.
"""

# In fp32 another order of summing is as loud as several baselines, so errors under this many are all alike. In 16 bits
# the same holds for errors well under the noise, which only chance gives.
ALIKE_IN_FP32 = 3.0
ALIKE_IN_16_BITS = 0.5

# The search runs on the shortest prefix, of at least so many tokens, whose positions add up to so much loss beyond the
# noise's. No position counts for more than 1.
SHORTEST_PROBE = 16
PROBE_SIGNAL = 12.0
# A position is loud from this loss on.
LOUD = 0.35
# An error starts where this many positions in a row are mostly loud. It may first show this many positions late.
ONSET_RUN = 4
ONSET_LAG = 2

# A number is fitted if a guess takes this much off the loss, or if its direction holds this share of the error.
PROMISING_GAIN = 0.1
PROMISING_SHARE = 0.1
MOST_FITS = 4
# A fit ends after so many steps, or at a step that gains less than this. The last bounds a step in the logarithm.
FIT_STEPS = 8
LEAST_STEP_GAIN = 0.01
LONGEST_STEP = 1.5
# A rounder number or a simpler theory is taken if it costs no more loss than this.
SIMPLER_COSTS = 0.02

# A theory is taken to the whole run if it leaves no more loss than this, or takes this much off it. A broken model's
# own noise may be several times the sound one's.
NEAR_MATCH = 1.0
DECISIVE_GAIN = 1.5
MOST_CONFIRMED = 2
# A mistake that takes this much off the loss is kept, and a second one is looked for beside it.
PARTIAL_GAIN = 0.12
# Without a proof, a mistake is named only if it takes this much off the whole run's loss.
NAMED_GAIN = 0.35

# A proof leaves at most this share of the squared error above the noise, or this ratio. Correct runs reach 1.12.
UNEXPLAINED_SHARE = 0.1
ALWAYS_EXPLAINED = 1.12
# Where the broken model is too noisy for the judge to trust as a baseline, the loss must have fallen by this much.
GAIN_OVER_NOISY_BASELINE = 1.0
# A rival within this of the best loss on the probe is tried on the whole run. It fits equally unless it is worse by
# this many standard errors, counting so many neighbouring positions as one.
RIVAL_LOSS = 0.15
MOST_RIVALS = 3
TELLING_DEVIATIONS = 3.0
CORRELATED_POSITIONS = 3
# An error under this loss has little shape, so other mistakes may mimic it, and the layers are searched for rivals too.
FAINT = 0.8

# Heads and experts get trials in so many of the likeliest layers, and so many of each there.
SUSPECTED_LAYERS = 4
SUSPECTED_PARTS = 4
