//! Spoils a candidate, and perhaps its baseline and its flags, in random ways. No such comparison may pass.

use logitdiff_core::{Options, Precision, Run, compare};

use super::simulation::*;

const LENGTHS: [usize; 3] = [48, 40, 32];
const TRIALS: u64 = 400;

/// A stretch of one sequence, or of all.
#[derive(Debug, Clone, Copy)]
struct Region {
    sequence: Option<usize>,
    start: usize,
    length: usize,
}

impl Region {
    fn holds(self, sequence: usize, position: usize) -> bool {
        self.sequence.is_none_or(|own| own == sequence) && (self.start..self.start + self.length).contains(&position)
    }
}

#[derive(Debug, Clone, Copy)]
enum Fault {
    Unrelated,
    NotANumber,
    Zeros,
    Temperature,
    LoudPadding,
    CutShort,
    OtherTokens,
    /// These two are of listed logprobs.
    Offset,
    Unscored,
}

fn pick<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    choices[(random.uniform() * choices.len() as f32) as usize]
}

fn spoil(run: &Logits, fault: Fault, region: Region, top: Option<usize>) -> Run {
    let within = |change: fn(&mut Vec<f32>)| {
        run.with(|sequence, position, row| {
            if region.holds(sequence, position) {
                change(row);
            }
        })
    };
    let listed = |run: &Logits| top.map_or_else(|| run.run(), |k| run.top(k));
    let sequence = region.sequence.unwrap_or(0);
    match fault {
        Fault::Unrelated => listed(&within(|row| row.rotate_left(77))),
        Fault::NotANumber => within(|row| row[5] = f32::NAN).run(),
        Fault::Zeros => listed(&within(|row| row.fill(0.0))),
        Fault::Temperature => listed(&run.map(|value| value / 0.7)),
        Fault::LoudPadding => run.with(|_, _, row| row.extend([25.0; 4])).run(),
        Fault::CutShort => listed(&run.cut(sequence, 2 + region.start / 2)),
        Fault::OtherTokens => {
            let mut other = run.clone();
            other.tokens[sequence][region.start] += 1;
            listed(&other)
        }
        Fault::Offset => with_rows(run.top(10), |sequence, position, row| {
            if region.holds(sequence, position) {
                add_to_logprobs(row, -5.0);
            }
        }),
        Fault::Unscored => with_rows(run.top(10), |own, position, row| {
            if own == sequence && position % 4 != 0 {
                *row = Default::default();
            }
        }),
    }
}

#[test]
fn a_spoiled_run_never_passes() {
    use Fault::*;
    const FAULTS: [Fault; 9] = [
        Unrelated,
        NotANumber,
        Zeros,
        Temperature,
        LoudPadding,
        CutShort,
        OtherTokens,
        Offset,
        Unscored,
    ];
    for seed in 0..TRIALS {
        let random = &mut Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let (precision, noise) = pick(random, &[(Precision::Bf16, BF16_NOISE), (Precision::Fp32, FP32_NOISE)]);
        let reference = Logits::new(seed, &LENGTHS, 300);
        let [correct, baseline] = [1, 2].map(|run| reference.noisy(2 * seed + run, noise));
        let region = Region {
            sequence: pick(random, &[None, Some(0), Some(1), Some(2)]),
            start: pick(random, &[1, 5, 12, 20]),
            length: pick(random, &[1, 3, 10, 100]),
        };
        let (fault, top) = (pick(random, &FAULTS), pick(random, &[None, None, Some(10)]));
        let baseline_fault = pick(
            random,
            &[None, None, Some(fault), Some(fault), Some(Unrelated), Some(NotANumber)],
        );
        let mut baselines =
            vec![baseline_fault.map_or_else(|| baseline.run(), |fault| spoil(&baseline, fault, region, None))];
        baselines.truncate(pick(random, &[0, 1, 1, 1]));
        let mut options = Options::default();
        options.precision = pick(random, &[None, Some(precision), Some(Precision::Bf16)]);

        let outcome = compare(
            &reference.run(),
            &spoil(&correct, fault, region, top),
            &baselines,
            &options,
        );
        let trial = format!("seed {seed}: {fault:?} in {region:?}, top {top:?}, baseline {baseline_fault:?}");
        // A refusal is no pass either.
        if let Ok(report) = outcome {
            assert!(!report.verdict().passes(), "{trial}\n{report}");
        }
    }
}
