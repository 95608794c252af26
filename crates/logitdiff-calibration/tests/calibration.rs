use std::fs;
use std::path::Path;

use logitdiff_calibration::{load, scores};

#[test]
fn the_zoos_score_as_recorded() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let scores = scores(&load(&folder.join("data")).unwrap()).unwrap();
    if std::env::var_os("UPDATE_SCORES").is_some() {
        fs::write(folder.join("scores.txt"), &scores).unwrap();
    }
    let recorded = fs::read_to_string(folder.join("scores.txt")).unwrap();
    let only_in = |own: &str, other: &str| {
        own.lines()
            .filter(|line| !other.lines().any(|theirs| theirs == *line))
            .collect::<Vec<_>>()
            .join("\n")
    };
    assert!(
        scores.lines().eq(recorded.lines()),
        "The verdicts have changed. If that is meant, run this test with UPDATE_SCORES=1.\nBefore:\n{}\nNow:\n{}",
        only_in(&recorded, &scores),
        only_in(&scores, &recorded),
    );
}

#[test]
fn the_data_stays_small() {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("data")).unwrap();
    let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(bytes <= 10_000_000, "{bytes} bytes");
}
