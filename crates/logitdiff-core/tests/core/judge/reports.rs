use logitdiff_core::internal::{Control, compare_with};
use logitdiff_files::Spelling;

use super::simulation::*;

#[test]
fn the_terminal_report_fits_a_screen_and_leads_with_the_answer() {
    let trial = Trial::bf16();
    let report = trial
        .judge_alone(
            &trial
                .correct
                .plus(1, |_, position, _| if position >= 100 { 2.0 } else { 0.0 }),
        )
        .to_string();
    assert!(report.starts_with("DIVERGED  clean up to position 99, then "));
    assert!(
        report.lines().count() <= 24 && report.lines().all(|line| line.chars().count() <= 100),
        "{report}"
    );
    assert!(!report.contains('\x1b'));
}

#[test]
fn users_text_stays_text_in_every_form() {
    let trial = Trial::bf16();
    let vocabulary = vec![b"</script><b>|\x1b[2J".to_vec(); 512];
    let mut candidate = trial.correct.map(|value| value / 0.8).run();
    candidate.name = "<img src=x>]]>\x07@all".to_owned();
    candidate.notes.push("a note".to_owned());
    let control = Control {
        vocabulary: Some(&vocabulary),
        ..Control::default()
    };
    let report = compare_with(&trial.reference.run(), &candidate, &[], &at(trial.precision), control).unwrap();

    assert!(report.to_string().contains("\"</script><b>|…\""));
    for form in [
        report.to_string(),
        report.to_html(),
        report.to_markdown(),
        report.to_junit(),
        report.to_json(),
    ] {
        assert!(!form.contains(['\x1b', '\x07']));
    }
    for form in [report.to_html(), report.to_markdown(), report.to_junit()] {
        assert!(!form.contains("<b>") && !form.contains("<img"));
    }
    assert!(!report.to_markdown().contains("@all") && report.to_markdown().contains("&lt;b&gt;\\|"));
}

#[test]
fn options_are_spelled_for_the_caller_and_a_name_like_a_flag_is_not() {
    let trial = Trial::bf16();
    let mut candidate = trial.correct.run();
    candidate.name = "with --atol 3".to_owned();
    candidate.notes.push("a note".to_owned());
    let mut options = at(trial.precision);
    options.max_kl = Some(1e-9);
    let mut judge = |spelling| {
        options.spelling = spelling;
        compare_with(&trial.reference.run(), &candidate, &[], &options, Control::default()).unwrap()
    };

    let in_command = text(&judge(Spelling::Command));
    assert!(in_command.contains("--max-kl 1e-9 fails") && in_command.contains("as --baseline"));
    let in_python = judge(Spelling::Python);
    assert!(in_python.summary().starts_with("max_kl=1e-9 is broken"));
    assert_eq!(json(&in_python)["rules"][0]["flags"], "--max-kl 1e-9");
    let in_python = text(&in_python);
    assert!(in_python.contains("with --atol 3: a note") && in_python.contains("as baseline="));
    assert_eq!(in_python.matches("--").count(), 1, "{in_python}");
}

#[test]
fn junit_fails_for_anything_but_a_pass() {
    let trial = Trial::bf16();
    let junit = |size| trial.judge_alone(&trial.reference.noisy(9, size)).to_junit();
    assert!(junit(BF16_NOISE).contains(r#"errors="0""#) && junit(BF16_NOISE).contains(r#"failures="0""#));
    assert!(junit(0.2).contains("<error "));
    assert!(junit(1.0).contains("<failure "));
}

#[test]
fn measurements_of_16_bit_values_survive_the_trip_between_processes() {
    use logitdiff_core::internal::{Control, Measurements, conclude, measure};
    let (trial, options) = (Trial::bf16(), at(logitdiff_core::Precision::Bf16));
    let candidate = trial.correct.in_bf16();
    let measured = measure(
        &trial.reference.run(),
        &candidate.run(),
        &[trial.baseline.run()],
        &options,
        Control::default(),
    );
    let received = Measurements::from_bytes(&measured.unwrap().to_bytes().unwrap()).unwrap();
    assert_eq!(
        conclude(received, &options, Control::default()).unwrap().to_json(),
        trial.judge(&candidate).to_json()
    );
}
