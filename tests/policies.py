"""RL batches drawn from made-up policies, with every row of logits known, so that each fault can be planted exactly."""

from __future__ import annotations

import numpy as np

CHOICES = 24


def log_softmax(logits):
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def top_p(logprobs, share):
    ordered = -np.sort(-logprobs)
    kept = (np.exp(ordered).cumsum(-1) - np.exp(ordered) < share).sum(-1, keepdims=True)
    return log_softmax(np.where(logprobs < np.take_along_axis(ordered, kept - 1, -1), -np.inf, logprobs))


def batch(
    shape=(48, 64), seed=0, noise=0.04, tail=None, greedy=False, sharpness=1.0, draws=None, logs=None, scores=None
):
    """The trainer's and the sampler's logprobs.

    `noise` is that of a logit, and may be an array of `shape`. `tail` gives some rows far more, as routing flips do.
    `sharpness` multiplies the logits, and so lowers the entropy.
    `draws`, `logs` and `scores` change the logprobs that are sampled from, that are logged and that the trainer has.
    """
    random = np.random.default_rng(seed)
    size = (*shape, CHOICES)
    # Rows range from near-certain to flat.
    logits = random.standard_normal(size, np.float32) * np.exp(random.normal(1.4, 0.7, (*shape, 1))).astype(np.float32)
    logits *= np.float32(sharpness)
    noise = np.broadcast_to(noise, shape) * (np.abs(random.standard_t(tail, shape)).clip(0, 25) if tail else 1)
    sampler, trainer = (log_softmax(logits + noise[..., None] * random.standard_normal(size)) for _ in range(2))
    drawn = draws(sampler) if draws else sampler
    tokens = (drawn + (0 if greedy else random.gumbel(size=size))).argmax(-1)[..., None]
    sides = {"trainer": scores(trainer) if scores else trainer, "sampler": logs(sampler) if logs else drawn}
    return {name: np.take_along_axis(rows, tokens, -1)[..., 0].astype(np.float32) for name, rows in sides.items()}


def at(temperature):
    return lambda logprobs: log_softmax(logprobs / temperature)
