"""Puts outcomes into words, and counts them."""

from __future__ import annotations

from collections import Counter, defaultdict

from pairs import Outcome, failed_runs, is_alarm, is_confirmed


def kind_of(outcome: Outcome) -> str:
    if "failure" in outcome:
        return "not run" if outcome.get("has_twin", True) else "no twin"
    if not is_alarm(outcome):
        return "pass"
    return "confirmed" if is_confirmed(outcome) else "unconfirmed"


def describe(outcome: Outcome) -> str:
    details = [outcome["failure"]] if "failure" in outcome else []
    details += [f"{run['path']}: {run['verdict']}, {run['summary']}" for run in failed_runs(outcome)]
    if diagnosis := outcome.get("diagnosis"):
        proof = "proves" if diagnosis.get("proven") else "says"
        details.append(f"diagnose {proof}: {diagnosis.get('summary') or diagnosis['failure']}")
    if remedied := outcome.get("remedied"):
        left = remedied.get("failure") or "; ".join(run["summary"] for run in failed_runs(remedied))
        details.append(f"with the remedy for {' and '.join(outcome['departures'])}: {left or 'it passes'}")
    return "\n    ".join([f"{outcome['engine']:10} {outcome['family']:30} {kind_of(outcome)}", *details])


def summarise(outcomes: list[Outcome]) -> str:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for outcome in outcomes:
        counts[outcome["release"]][kind_of(outcome)] += 1
    return "\n".join(f"{release}: {count.total()} families, {dict(count)}" for release, count in counts.items())
