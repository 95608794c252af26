//! The same run reads the same from every layout.

use std::fs;

use logitdiff_core::internal::{Logprob, Start};

use super::*;

#[track_caller]
fn assert_whole(run: &Run) {
    assert_eq!(run.sequences.len(), 2, "{}", run.name);
    for (index, sequence) in run.sequences.iter().enumerate() {
        assert_eq!(sequence.tokens.as_deref(), Some(TOKENS[index]), "{}", run.name);
        assert_eq!(
            (sequence.start, dense(sequence)),
            (Start::At(0), logits(index)),
            "{}",
            run.name
        );
    }
}

#[test]
fn every_format_gives_the_same_run_from_a_file_and_from_memory() {
    for path in files_in(&fixture("whole")) {
        assert_whole(&open(&path));
        assert_whole(&from_bytes(fs::read(path).unwrap()).unwrap());
    }
}

#[test]
fn logits_alone_are_one_sequence() {
    for run in files_in(&fixture("bare")).iter().map(open) {
        let [sequence] = &run.sequences[..] else {
            panic!("{}", run.name)
        };
        assert_eq!(
            (&sequence.tokens, sequence.start, dense(sequence)),
            (&None, Start::At(0), logits(0)),
            "{}",
            run.name
        );
    }
}

#[test]
fn one_row_belongs_to_the_last_token_that_is_not_padding() {
    for run in files_in(&fixture("last")).iter().map(open) {
        for (index, last) in [(0, 4), (1, 2)] {
            let sequence = &run.sequences[index];
            assert_eq!(
                (sequence.start, dense(sequence)),
                (Start::At(last), logits(index)[last..].to_vec())
            );
        }
    }
    assert_eq!(
        [
            open("last/right.safetensors").notes.len(),
            open("last/view.pt").notes.len()
        ],
        [1, 0]
    );
    assert_eq!(from_bytes("[1.5, 2]").unwrap().sequences[0].start, Start::FromEnd);
}

#[test]
fn fewer_rows_than_tokens_are_placed_with_a_note() {
    for (tokens, start, note) in [("[1,2,3]", 0, "[:, :-1]"), ("[1,2,3,4,5]", 3, "the last ones")] {
        let run = from_bytes(format!(r#"{{"tokens": {tokens}, "logits": [[1, 2], [3, 4]]}}"#)).unwrap();
        assert_eq!(run.sequences[0].start, Start::At(start));
        assert!(run.notes[0].contains(note));
    }
}

#[test]
fn logprobs_of_actual_tokens_are_not_taken_for_rows() {
    for run in files_in(&fixture("actual")).iter().map(open) {
        for (index, tokens) in TOKENS.into_iter().enumerate() {
            let (sequence, rows) = (&run.sequences[index], partial(&run.sequences[index]));
            assert_eq!(
                (sequence.tokens.as_deref(), sequence.start, rows.len()),
                (Some(tokens), Start::At(0), tokens.len() - 1)
            );
            for (position, row) in rows.iter().enumerate() {
                let expected = log_softmax(&logits(index)[position])[tokens[position + 1] as usize];
                assert!(
                    matches!(row.actual, Some(Logprob::Exact(found)) if (found - expected).abs() < 1e-5),
                    "{}",
                    run.name
                );
            }
        }
    }
}

#[test]
fn states_lose_their_padding_with_the_logits() {
    for (path, names) in [
        ("other/states.safetensors", &["layers.0", "routers.0"][..]),
        ("own/run-v1.safetensors", &["layers.0"]),
    ] {
        let run = open(path);
        assert_whole(&run);
        assert!(run.sequences[1].states.keys().eq(names));
        for state in run.sequences[1].states.values() {
            assert_eq!(
                (state.rows(), state.read(2, &mut Vec::new()).unwrap()),
                (3, &logits(1)[2][..state.width()])
            );
        }
    }
    let generated: Vec<_> = open("other/states.safetensors")
        .sequences
        .iter()
        .map(|one| one.generated_from)
        .collect();
    assert_eq!(generated, [None, Some(2)]);
    assert_eq!(
        open("own/run-v1.safetensors").provenance,
        [("model".to_owned(), "m".to_owned())].into()
    );
}

#[test]
fn the_steps_of_a_generation_are_one_sequence() {
    let sequence = &open("other/generate.pt").sequences[0];
    assert_eq!(
        (sequence.tokens.as_deref(), sequence.generated_from),
        (Some(TOKENS[0]), Some(3))
    );
    assert_eq!(
        (sequence.start, dense(sequence)),
        (Start::At(2), logits(0)[2..4].to_vec())
    );
}

#[test]
fn a_side_is_chosen_by_name_unless_such_a_path_exists() {
    let path = fixture("other/both-sides.jsonl");
    assert_refused(
        Run::open(&path),
        &format!("compare '{0}#hf_logits' '{0}#mt_logits'", path.display()),
    );
    assert_eq!(dense(&open("other/both-sides.jsonl#hf_logits").sequences[1]), logits(1));
    assert_refused(
        Run::open(fixture("whole/bf16.pt#nope")),
        "\"logits\" (bfloat16 [2, 5, 16])",
    );

    let folder = tempfile::tempdir().unwrap();
    fs::copy(&path, folder.path().join("é a")).unwrap();
    fs::copy(fixture("whole/bf16.pt"), folder.path().join("é a#hf_logits")).unwrap();
    assert_whole(&open(folder.path().join("é a#hf_logits")));
}

#[test]
fn a_folder_is_read_in_natural_order() {
    let folder = tempfile::tempdir().unwrap();
    for index in 0..40 {
        fs::write(
            folder.path().join(format!("prompt_{index}.JSON")),
            format!("[[{index}, 0]]"),
        )
        .unwrap();
    }
    for other in ["README.md", ".DS_Store", "tokenizer.json"] {
        fs::write(folder.path().join(other), "x").unwrap();
    }
    let run = open(folder.path());
    assert!(
        run.sequences
            .iter()
            .map(|sequence| dense(sequence)[0][0] as u32)
            .eq(0..40)
    );
    assert!(run.notes[0].contains("README.md"));
}

#[test]
fn arrays_saved_one_after_another_are_all_read() {
    let run = from_bytes(fs::read(fixture("bare/plain.npy")).unwrap().repeat(3)).unwrap();
    assert_eq!(run.sequences.iter().map(dense).collect::<Vec<_>>(), vec![logits(0); 3]);
}

#[test]
fn logprobs_in_json_may_be_whole_rows() {
    let run =
        from_bytes(r#"{"tokens": [1, 2], "logprobs": [[-1, -2, -3, -4], [-4, -3, -2, -1]], "logits_shape": [2, 4]}"#);
    assert_eq!(dense(&run.unwrap().sequences[0])[1], [-4.0, -3.0, -2.0, -1.0]);
    assert_refused(from_bytes(r#"{"logprobs": [[-1, 7], [-4, 9]]}"#), "expected a number");
}

#[test]
fn tokens_in_quotes_are_ids_only_if_they_are_numbers() {
    for (tokens, ids) in [(r#"["5", "9"]"#, Some(vec![5, 9])), (r#"["a", ","]"#, None)] {
        let run = from_bytes(format!(r#"{{"tokens": {tokens}, "logits": [[1, 2], [3, 4]]}}"#)).unwrap();
        assert_eq!(run.sequences[0].tokens, ids);
    }
}

#[test]
fn json_spells_infinity_in_several_ways() {
    let row = &dense(
        &from_bytes(r#"{"logits": [[-Infinity, "-inf", null, Infinity, 1e-2, NaN]]}"#)
            .unwrap()
            .sequences[0],
    )[0];
    assert_eq!(
        row[..5],
        [
            f32::NEG_INFINITY,
            f32::NEG_INFINITY,
            f32::NEG_INFINITY,
            f32::INFINITY,
            0.01
        ]
    );
    assert!(row[5].is_nan());
}

#[cfg(unix)]
#[test]
fn a_pipe_is_read_like_a_file() {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    let (reader, mut writer) = std::io::pipe().unwrap();
    let padded = [fs::read(fixture("whole/maxtext.jsonl")).unwrap(), vec![b'\n'; 3 << 20]].concat();
    let writing = std::thread::spawn(move || writer.write_all(&padded));
    assert_whole(&open(format!("/dev/fd/{}", reader.as_raw_fd())));
    writing.join().unwrap().unwrap();
}

#[test]
fn logits_in_memory_make_a_run() {
    let sequences = (0..2).map(|index| (TOKENS[index].to_vec(), logits(index).concat()));
    assert_whole(&Run::from_logits("memory", 16, sequences).unwrap());
    assert_refused(
        Run::from_logits("memory", 16, [(vec![1, 2], vec![0.0; 20])]),
        "sequence 0: 20 logits",
    );
}
