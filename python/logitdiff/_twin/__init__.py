"""Makes a twin: a tiny model with the architecture and the features of a large one, from its configuration alone.

`making` has the steps on one screen:

1. `depth` keeps the fewest layers that hold every kind. `sizes`, `lengths` and `vocabulary` shrink the other settings,
   and `shrinking` finds the largest twin that fits. They edit the original's `config.json`, so its spelling stays.
2. `weights` draws the weights, and `levels` scales them until each feature is loud, with the help of `labels`. `tiny`
   does that again more calmly if bf16 is too noisy.
3. `saving` writes the tensors under their published names.
4. `proof` makes a small mistake in each setting, and has the judge say which of them show.

Only `saving` names families. `_settings` tells what a setting is from its name, and builds models without weights,
which shows whether a guess was right.
"""
