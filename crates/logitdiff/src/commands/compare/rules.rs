//! The flags for users' own rules. MaxText's spellings are aliases.

use clap::ArgAction;
use clap::builder::BoolishValueParser;
use logitdiff_core::Options;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Your own rules (they decide the verdict, and the calibrated opinion is still shown)")]
pub struct Arguments {
    /// Every value must be within ATOL + RTOL * |reference| [default with --rtol: 1e-5]
    #[arg(long, allow_negative_numbers = true)]
    atol: Option<f64>,
    /// See --atol [default with --atol: 1e-5]
    #[arg(long, allow_negative_numbers = true)]
    rtol: Option<f64>,
    /// KL(reference || candidate) must be under this at every position
    #[arg(long, value_name = "KL", aliases = ["max_kl_div", "max-kl-div", "max_kl"], allow_negative_numbers = true)]
    max_kl: Option<f64>,
    /// For --max-kl, floor both sides' probabilities at this and renormalise them
    #[arg(long, value_name = "P", alias = "clip_logits_epsilon", allow_negative_numbers = true)]
    clip_logits_epsilon: Option<f64>,
    /// Each side's best token must be in the other's top 5, they must share 3, and those values must be within
    /// --atol and --rtol, here 0.4 by default
    #[arg(long)]
    two_tier: bool,
    /// Where two generations part, each side's token must be in the other's top N
    #[arg(long, value_name = "N")]
    top_n: Option<usize>,

    /// Leave position 0 out of the verdict. It is still reported
    #[arg(long, alias = "skip_first_token", help_heading = SELECTION, value_name = "BOOL", hide_possible_values = true)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new())]
    skip_first_token: Option<bool>,
    /// Compare only the first N positions of each sequence
    #[arg(long, value_name = "N", alias = "token_size", help_heading = SELECTION)]
    token_size: Option<usize>,
    /// Leave out the positions that read one of these tokens, such as image placeholders
    #[arg(long, value_name = "IDS", alias = "ignore_token_ids", value_delimiter = ',', help_heading = SELECTION)]
    ignore_token_ids: Vec<u32>,

    /// Accept a mean KL up to this
    #[arg(long, value_name = "KL", help_heading = LOSS, allow_negative_numbers = true)]
    accept_kl: Option<f64>,
    /// Accept a rise in perplexity up to this many percent
    #[arg(long, value_name = "PERCENT", help_heading = LOSS, value_parser = parse_percent, allow_negative_numbers = true)]
    accept_perplexity: Option<f64>,
}

const SELECTION: &str = "Positions";
const LOSS: &str = "Quantised models (faults with a shape still fail)";

impl Arguments {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        (options.atol, options.rtol, options.max_kl) = (self.atol, self.rtol, self.max_kl);
        options.clip_logits_epsilon = self.clip_logits_epsilon;
        (options.two_tier, options.top_n) = (self.two_tier, self.top_n);
        (options.skip_first_token, options.token_size) = (self.skip_first_token == Some(true), self.token_size);
        options.ignore_token_ids.clone_from(&self.ignore_token_ids);
        (options.accept_kl, options.accept_perplexity) = (self.accept_kl, self.accept_perplexity);
        options
    }
}

fn parse_percent(text: &str) -> Result<f64, std::num::ParseFloatError> {
    text.trim_end_matches('%').trim().parse()
}
