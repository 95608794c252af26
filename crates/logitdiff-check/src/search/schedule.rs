//! Spends the budget on breadth first. No relation starts a round before all have finished the last, and within a round
//! the next turn goes to the one that has had the least of its share of the time.

use std::collections::VecDeque;
use std::time::Instant;

use super::examiner::Examiner;
use crate::relations::{RELATIONS, Relation};
use crate::scenario::{Kind, Scenario};

/// After these, only a soak test goes on.
const USUAL_ROUNDS: usize = 3;
const QUIET_TRIALS: usize = 2;
/// A trial starts only while there is time for so many, since a suspicion needs repeats to be cleared.
const TRIALS_IN_RESERVE: f64 = 3.0;

struct Queue {
    relation: &'static Relation,
    scenarios: VecDeque<Scenario>,
    /// Its seconds so far, over its weight.
    had: f64,
}

/// Measures the noise, against which all other trials are judged.
pub fn calibrate(examiner: &mut Examiner) -> Option<()> {
    let quiet = Scenario::quiet(0);
    if examiner.bench.facts.allows(&quiet) {
        for _ in 0..QUIET_TRIALS {
            examiner.examine(Kind::Decode, &quiet)?;
        }
    }
    Some(())
}

/// None where it was stopped.
pub fn explore(examiner: &mut Examiner, soaks: bool) -> Option<()> {
    calibrate(examiner)?;
    for round in 0.. {
        let has_sent = play_round(examiner, round)?;
        if !examiner.faults.is_empty() || (round + 1 >= USUAL_ROUNDS && !(soaks && has_sent)) {
            break;
        }
    }
    Some(())
}

/// Returns whether it has sent anything.
fn play_round(examiner: &mut Examiner, round: usize) -> Option<bool> {
    let mut queues = Vec::new();
    for relation in &RELATIONS {
        let mut scenarios = (relation.scenarios)(round, &examiner.bench.facts, &mut examiner.bench.random);
        scenarios.retain(|scenario| examiner.bench.facts.allows(scenario));
        queues.push(Queue {
            relation,
            scenarios: scenarios.into(),
            had: 0.0,
        });
    }
    let mut has_sent = false;
    loop {
        queues.retain(|queue| !queue.scenarios.is_empty() && is_wanted(examiner, queue.relation.kind));
        let Some(queue) = queues.iter_mut().min_by(|one, other| one.had.total_cmp(&other.had)) else {
            return Some(has_sent);
        };
        let (kind, scenario) = (queue.relation.kind, queue.scenarios.pop_front()?);
        let seconds = examiner.bench.facts.seconds_for(&scenario);
        if TRIALS_IN_RESERVE * seconds > examiner.bench.guest.time_left().as_secs_f64() {
            examiner.seen.entry(kind).or_default().skipped += 1;
            continue;
        }
        let start = Instant::now();
        examiner.examine(kind, &scenario)?;
        queue.had += start.elapsed().as_secs_f64() / queue.relation.weight;
        has_sent = true;
    }
}

/// Once there is a fault the verdict is settled, and the user is waiting. Each relation still gets one trial.
fn is_wanted(examiner: &Examiner, kind: Kind) -> bool {
    let is_untried = examiner.seen.get(&kind).is_none_or(|seen| seen.trials == 0);
    examiner.is_undecided(kind) && (examiner.faults.is_empty() || is_untried)
}
