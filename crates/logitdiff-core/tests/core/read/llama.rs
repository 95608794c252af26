//! Three of llama.cpp's programs dumped the same model on the same text, so their files must agree.

use logitdiff_core::internal::{Logprob, Start};

use super::*;

#[test]
fn the_debug_dump_is_the_last_row_of_the_results() {
    let (results, dump) = (
        &open("llama/chunk-0.gguf").sequences[0],
        &open("llama/llamacpp-tiny.bin").sequences[0],
    );
    assert_eq!((&dump.tokens, dump.start), (&results.tokens, Start::At(11)));
    let (expected, found) = (&dense(results)[11], &dense(dump)[0]);
    assert_eq!(found.len(), 259);
    assert!(
        expected
            .iter()
            .zip(found)
            .all(|(expected, found)| (expected - found).abs() < 1e-4)
    );
}

#[test]
fn the_base_file_holds_the_logprobs_of_the_results_to_its_own_precision() {
    let base = open("llama/base.kld");
    assert!(base.notes[0].contains("#no-bos"));
    assert_eq!(base.sequences.len(), 2);
    for (index, chunk) in base.sequences.iter().enumerate() {
        let results = &open(format!("llama/chunk-{index}.gguf")).sequences[0];
        assert_eq!(
            (&chunk.tokens, chunk.start, chunk.scores.rows()),
            (&results.tokens, Start::At(6), 5)
        );
        for (position, row) in (6..).zip(partial(chunk)) {
            let expected = log_softmax(&dense(results)[position]);
            assert!(row.top.is_sorted_by(|a, b| a.1 >= b.1) && (1..259).contains(&row.top.len()));
            assert!(
                row.top
                    .iter()
                    .all(|&(id, logprob)| (logprob - expected[id as usize]).abs() <= row.step)
            );
            let floor = row.top[0].1 - 16.0;
            assert_eq!(
                row.top.len(),
                expected.iter().filter(|&&logprob| logprob > floor).count()
            );
            let actual = expected[chunk.tokens.as_ref().unwrap()[position + 1] as usize];
            match row.actual.unwrap() {
                Logprob::Exact(logprob) => assert!((logprob - actual).abs() <= row.step),
                Logprob::AtMost(bound) => assert!(actual <= bound),
            }
        }
    }
    assert_ne!(
        open("llama/base.kld#no-bos").sequences[1].tokens,
        base.sequences[1].tokens
    );
}
