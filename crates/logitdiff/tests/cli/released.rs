//! Every command and flag that a release has offered. The lists may only grow.

use crate::program::Program;

const FLAGS: [(&str, &str); 11] = [
    (
        "check",
        "budget replay reference precision seed allow-changes trust-remote-code json html markdown junit",
    ),
    (
        "compare",
        "baseline precision tokenizer layer-map experts-per-token prompts trust-remote-code atol rtol max-kl \
         clip-logits-epsilon two-tier top-n skip-first-token token-size ignore-token-ids accept-kl accept-perplexity \
         json html markdown junit positions waivers test platform checkpoint",
    ),
    ("diagnose", "precision budget checkpoint json html markdown junit"),
    (
        "rollouts",
        "baseline precision tokenizer trainer-key sampler-key mask-key tokens-key json html markdown junit",
    ),
    ("weights", "json html markdown junit"),
    ("pack", "baseline precision output"),
    ("record", "output like precision layers mode prompts trust-remote-code"),
    ("audit", "request tokenizer repair json"),
    ("twin", "output seed"),
    ("inspect", "help"),
    ("completions", "help"),
];

#[test]
fn every_flag_is_still_there() {
    for (command, flags) in FLAGS {
        let help = Program::new().run(&format!("{command} --help")).exits(0).stdout;
        let offered: Vec<&str> = help
            .split([' ', '\n', '['])
            .filter_map(|word| word.strip_prefix("--"))
            .collect();
        for flag in flags.split(' ') {
            assert!(offered.contains(&flag), "{command} lacks --{flag}");
        }
    }
}

/// A user's own settings can hold these two types, and still derive their schema.
#[test]
fn precisions_and_verdicts_have_schemas() {
    #[derive(schemars::JsonSchema)]
    #[expect(dead_code)]
    struct Expectation {
        precision: logitdiff_core::Precision,
        verdict: logitdiff_core::Verdict,
    }

    let schema = schemars::schema_for!(Expectation).to_value().to_string();
    for name in ["fp32", "bf16", "int4", "identical", "noise", "diverged", "inconclusive"] {
        assert!(schema.contains(&format!("{name:?}")), "{schema} lacks {name}");
    }
}
