//! Bad input is named, and never read as something else.

use std::fs;

use super::*;

fn read_all(bytes: impl AsRef<[u8]>) -> Result<Vec<Vec<Vec<f32>>>> {
    from_bytes(bytes)?.sequences.iter().map(try_dense).collect()
}

#[test]
fn what_is_not_a_run_is_named() {
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (b"\xef\xbb\xbf\r\n", "empty"),
        (b"[]", "no sequences"),
        (&[0; 100], "unfinished download"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
            "git lfs pull",
        ),
        (b"<!DOCTYPE html><title>403</title>", "HTML"),
        (b"\x28\xb5\x2f\xfd and so on", "compressed"),
        (br#"{"prompt": "a", "tokens": [1]}"#, "no scores"),
        (br#"{"logitdiff_version": 2, "logprobs": {}}"#, "Upgrade"),
        (b"# made on Monday\n{}", "a comment"),
        (b"1.5,2.5\n", "not a format"),
    ] {
        assert_refused(from_bytes(bytes), cause);
    }
    assert_refused(Run::open(fixture("missing")), "missing: there is no such file");
    assert_refused(Run::open(fixture("other/checkpoint.pt")), "model checkpoint");
    assert_refused(Run::open(fixture("other/float8.pt")), "float8");
}

#[test]
fn a_newer_version_of_our_own_run_is_refused() {
    let mut bytes = fs::read(fixture("own/run-v1.safetensors")).unwrap();
    let at = memchr::memmem::find(&bytes, b"version\":\"1").unwrap();
    bytes[at + 10] = b'2';
    assert_refused(from_bytes(bytes), "version 2");
}

#[test]
fn a_pickle_is_never_run() {
    assert_refused(Run::open(fixture("other/trap.pkl")), "mkdir\"], none of which was run");
    assert!(!Path::new("pickle-was-run").exists());
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    for path in [files_in(&fixture("whole")), files_in(&fixture("bare"))].concat() {
        let bytes = fs::read(&path).unwrap();
        for length in (17..bytes.len() - 4).step_by(53) {
            let message = read_all(&bytes[..length]).map_or_else(|error| error.to_string(), |_| "it was read".into());
            assert!(
                message.contains("truncated"),
                "{} cut to {length}: {message}",
                path.display()
            );
        }
    }
}

#[test]
fn a_file_that_shrinks_gives_an_error() {
    for name in ["whole/right.safetensors", "whole/maxtext.jsonl", "whole/bf16.pt"] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::copy(fixture(name), &file).unwrap();
        let run = open(file.path());
        file.as_file().set_len(10).unwrap();
        assert_refused(
            try_dense(&run.sequences[1]),
            &format!("{}: the file shrank", file.path().display()),
        );
    }
}

#[test]
fn a_wrong_checksum_is_noticed() {
    let mut bytes = fs::read(fixture("whole/deflated.npz")).unwrap();
    let directory = memchr::memmem::find(&bytes, b"PK\x01\x02").unwrap();
    bytes[directory + 16] ^= 1;
    assert_refused(read_all(bytes), "checksum");
}

#[test]
fn errors_in_json_say_where() {
    for (second_line, cause) in [
        (r#"{"logits": [[1, 2], [3, x]]}"#, "line 2, column 25"),
        (
            r#"{"logits": [[1, 2], [3, 4, 5]]}"#,
            "line 2: the lists are of uneven length",
        ),
        (
            r#"{"logits": [[1, 2]], "tokens": [1.5]}"#,
            "line 2, tensor \"tokens\": 1.5 is not a token id",
        ),
        (
            r#"{"logits": [[1, 2], [3, 4]], "tokens": [1]}"#,
            "line 2: logits of the shape [2, 2] do not fit",
        ),
        (
            r#"{"logits": [[1, 2]], "attention_mask": [-1e9]}"#,
            "1 for tokens and 0 for padding",
        ),
        (
            r#"{"logprobs": [null, true]}"#,
            "line 2, logprobs[1]: expected a number",
        ),
    ] {
        assert_refused(read_all(format!("[[1, 2]]\n{second_line}\n")), cause);
    }
}

#[test]
fn limits_stop_small_files_that_claim_much() {
    assert_refused(from_bytes(b"\0\0\0\x40\0\0\0\0{}"), "limit");
    assert_refused(from_bytes("[".repeat(100_000)), "limit");
    assert_refused(
        from_bytes(format!(r#"{{"logprobs": {}"#, r#"{"a":"#.repeat(100_000))),
        "limit",
    );
    assert_refused(
        from_bytes(npy("<f4", "False", "4294967296, 4294967296", &[])),
        "no array can have",
    );
    // Each level is a pair of the level below, so there are 2^50 leaves.
    assert_refused(
        from_bytes([&b"\x80\x02K\x01"[..], &b"2\x86".repeat(50), b"."].concat()),
        "limit",
    );
}
