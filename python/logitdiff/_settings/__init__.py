"""A model's `config.json`, for twins and for the search alike. There is no table of families.

`keys` tells what a setting is from its name. `family` builds models from settings, without weights. `mistakes` says
which settings can change the logits, and derives a small mistake from each.
"""
