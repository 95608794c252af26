"""The search that names the cause of a failed comparison.

Goal
----
A port of a model (the *candidate*) gives other logits than the model itself (the *reference*). We have the candidate's
logits and tokens, but not its code. Most bugs in ports are the same few dozen mistakes, such as a wrong RoPE base. So
the search edits the reference to make one known mistake after another, until it gives the candidate's logits.

Words
-----
hypothesis  up to four known mistakes that are made together, each with its value if it has one
baseline    the reference, run in the candidate's precision; its difference from the fp32 reference is the *noise*
loss        the error that remains with a hypothesis: about ln(error / noise), so 0 is a match (`loss.py`)
gain        the loss that a hypothesis removes
trial       one hypothesis, run on a short prefix of one sequence; it is cheap, and only ranks hypotheses
replay      one hypothesis, run on every token of every sequence; only a replay can prove anything
block       one layer of the transformer; reports call it a layer
the judge   the code behind `compare`, which says whether two runs differ by more than a baseline does

Steps
-----
1. Run the reference and the baseline without mistakes, for the noise and the loss at each position.
2. Choose the shortest prefix that shows the error.
3. Try mistakes on that prefix in stages, the cheap and common ones first (`search.py` lists the stages). Where a
   mistake has a free parameter, such as the RoPE base, fit it.
4. After each stage, replay its best hypotheses if they come near a match, and have the judge compare each replay with
   the candidate. Stop at the first that reproduces the candidate. A replay that removes less loss than an earlier one
   is not judged, since it cannot be the whole cause.
5. Replay the alternatives that did nearly as well on the prefix, to see whether the data can tell them apart.
6. If nothing reproduces the candidate, report the best partial explanation, and the layers to look at.

Invariants
----------
A wrong proof is the worst result, since it sends the user to the wrong code. `proven` requires all of these:

- The judge passes the candidate against the reference with the mistakes, and a baseline that has them too. (If those
  mistakes make the baseline too noisy for the judge to trust, a large gain stands in. `proof.py` has the exact rule.)
- The mistakes remove nearly all of the error above the noise, and not just enough of it to pass. What is left is
  close to the noise, however large the error was.
- The check of alternatives has finished, and none that names another kind, place or value fits equally well.
  If one does, the report names both, and says that the cause is not proven.

Also, every edit to the model is undone, even after an exception. And a search that is stopped, by its budget or by
Ctrl-C, reports what it has found so far.

Files
-----
In the order in which to read them:

session.py       the entry point: prepares the model, does step 1, and runs the search
search.py        the stages (steps 3 and 4)
mistakes.py      the types of a mistake and a hypothesis
catalogue/       the known mistakes
sample.py        the candidate's logits at some of the vocabulary, and the error against them
loss.py          the noise, and the loss
prefix.py        where the error starts, and the choice of the prefix (step 2)
trials.py        runs one trial
sweep.py         runs a trial for each of a list of mistakes, and chooses the parameters to fit
fitting.py       fits and rounds parameters
ladder.py        fits one in a single reading of a streamed model's weights
replay.py        replays a hypothesis, and hands the result to the judge
proof.py         decides whether a replay reproduces the candidate (step 4)
alternatives.py  rules out the alternatives (step 5)
probes.py        designs sequences that tell ties apart, for a candidate that can be asked again
ops/             finds the first wrong op, where the candidate holds activations; it runs before step 1
suspects.py      ranks layers, heads and experts by gradients, to order the search and for step 6
blocks.py        finds the wrong blocks directly, where the candidate holds its layers
conclusion.py    turns the result into the `diagnosis` of a report
limits.py        the thresholds, each with its reason
runner.py        calls the model with mistakes in it
configuration.py makes a model behave as if a setting had another value
edits.py         temporary changes to a model
attention.py     lets those changes reach inside attention
exchange.py      lets them reach a step that is no module
model_parts.py   finds a model's blocks, norms, routers and so on
clock.py         the budget of time, and progress lines
"""
