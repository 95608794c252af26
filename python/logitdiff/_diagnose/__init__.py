"""Names the cause of a divergence, by making the reference commit known mistakes until it gives the candidate's logits.

`anatomy` finds a model's parts and `replay` changes them for a while. The `catalogue` lists the mistakes, `search`
tries them on a short prefix, `fitting` finds their numbers, and `proof` takes the best to the judge on the whole run.
Where nothing fits, `suspects` ranks the places to look. `session` runs all of it.
"""
