//! A waiver excuses only what its bounds hold.

use crate::compare::example;
use crate::program::Outcome;

fn with_waivers(contents: &str) -> Outcome {
    example()
        .with_file("waivers", contents)
        .run("compare reference bug --baseline baseline --waivers waivers --test t")
}

#[test]
fn a_ratio_does_not_cover_a_fault_in_a_part() {
    with_waivers("t WAIVE (known) ratio=100")
        .exits(1)
        .says("ratio is an average");
    with_waivers("t WAIVE (known) max-kl=100").exits(0);
}

#[test]
fn a_skip_line_keeps_its_bounds_and_its_day() {
    with_waivers("t SKIP (known) see the tracker").exits(0);
    with_waivers("t SKIP (known) mean-kl=1e-6").exits(1).says("over 1e-6");
    with_waivers("t SKIP until=2020-01-01").exits(1).says("expired");
    with_waivers("t SKIP (known) meankl=1")
        .exits(2)
        .says("cannot be bounded");
}

#[test]
fn every_kind_of_line_end_is_read() {
    for end in ["\n", "\r\n", "\r"] {
        with_waivers(&["# known failures", "other SKIP", "t SKIP", ""].join(end))
            .exits(0)
            .says("waivers:3");
    }
}
