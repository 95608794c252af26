//! What each trainer calls its tensors.

/// Names that the user gives, for any other layout.
#[derive(Debug, Clone, Default)]
pub struct Keys {
    pub trainer: Option<String>,
    pub sampler: Option<String>,
    pub mask: Option<String>,
    pub tokens: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub name: &'static str,
    pub trainer: &'a str,
    pub sampler: &'a str,
    /// The loss mask, with a value for each logprob.
    pub mask: &'a str,
    /// The first of these that is there. It may start earlier than the logprobs, and ends where they do.
    pub tokens: [&'a str; 2],
    pub alignment: Alignment,
    /// Sentences that say how to have each side logged.
    pub trainer_setting: &'static str,
    pub sampler_setting: &'static str,
}

/// How the columns of a dump's tensors line up. Column t of the token ids is token t.
#[derive(Clone, Copy, PartialEq)]
pub enum Alignment {
    /// All end at the last token.
    Same,
    /// The mask has a further column for the first token, which has no logprob.
    LongerMask,
    /// The trainer's column t is about token t + 1.
    TrainerAhead,
    /// So are the sampler's and the mask's.
    AllAhead,
}

/// AReaL's batches hold the version of the weights that sampled each token.
const AREAL_VERSIONS: &str = "versions";
/// AReaL adds this when it computes advantages, and then rolls the sampler's logprobs and the mask by -1.
const AREAL_AFTER_ROLL: &str = "tot_rewards";

/// TRL's further mask, which hides the replies of tools.
pub const TOOL_MASK: &str = "tool_mask";
/// prime-rl's further mask, which is 0 for the samples of supervised training. Those have no sampler.
pub const RL_WEIGHTS: &str = "rl_weights";
/// NeMo-RL's mask of whole sequences.
pub const SEQUENCE_MASK: &str = "sample_loss_mask";
/// These two tell padding from tokens: in the whole sequence, and in a prompt that is stored apart.
pub const ATTENTION_MASK: &str = "attention_mask";
pub const PROMPT_MASK: &str = "prompt_mask";

const ANY_TRAINER: &str = "Save the logprobs that the trainer computes before its update.";
const ANY_SAMPLER: &str = "Have the engine return each sampled token's logprob, and save it.";

/// Of those that fit equally, the last is taken.
const LAYOUTS: [Layout; 11] = [
    Layout {
        name: "AReaL",
        trainer: "prox_logp",
        sampler: "logprobs",
        mask: "loss_mask",
        tokens: ["input_ids"; 2],
        alignment: Alignment::TrainerAhead,
        trainer_setting: "Save the batch once prox_logp is set to the result of actor.compute_logp.",
        sampler_setting: "Save the batch before actor.compute_advantages, which may overwrite `logprobs`.",
    },
    Layout {
        name: "ROLL",
        trainer: "old_log_probs",
        sampler: "infer_logprobs",
        mask: "response_mask",
        tokens: ["input_ids"; 2],
        alignment: Alignment::LongerMask,
        trainer_setting: "Set enable_old_logprobs_recompute, and save the batch once old_log_probs is computed.",
        sampler_setting: ANY_SAMPLER,
    },
    Layout {
        name: "OpenRLHF",
        trainer: "action_log_probs",
        sampler: "rollout_log_probs",
        mask: "action_mask",
        tokens: ["sequences"; 2],
        alignment: Alignment::Same,
        trainer_setting: ANY_TRAINER,
        sampler_setting: "Give --enable_vllm_is_correction. That changes the loss too, so use it in a trial run.",
    },
    Layout {
        name: "ms-swift",
        trainer: "old_per_token_logps",
        sampler: "rollout_per_token_logps",
        mask: "completion_mask",
        tokens: ["input_ids"; 2],
        alignment: Alignment::Same,
        trainer_setting: ANY_TRAINER,
        sampler_setting: ANY_SAMPLER,
    },
    Layout {
        name: "verl",
        trainer: "old_log_probs",
        sampler: "rollout_log_probs",
        mask: "response_mask",
        tokens: ["input_ids", "responses"],
        alignment: Alignment::Same,
        trainer_setting: "Save the batch after old_log_probs is computed, with rollout_correction.bypass_mode off.",
        sampler_setting: "Set actor_rollout_ref.rollout.calculate_log_probs=True.",
    },
    Layout {
        name: "TRL",
        trainer: "old_per_token_logps",
        sampler: "sampling_per_token_logps",
        mask: "completion_mask",
        tokens: ["completion_ids"; 2],
        alignment: Alignment::Same,
        trainer_setting: "TRL keeps them only if it needs them. Score the completions once more with the policy, before its update, and save that under this name.",
        sampler_setting: "Set use_vllm=True, or return `logprobs` from your rollout_func.",
    },
    Layout {
        name: "NeMo-RL",
        trainer: "prev_logprobs",
        sampler: "generation_logprobs",
        mask: "token_loss_mask",
        tokens: ["token_ids"; 2],
        alignment: Alignment::Same,
        trainer_setting: "Set loss_fn.force_on_policy_ratio=false, so that prev_logprobs is computed.",
        sampler_setting: "Use a generation backend that returns logprobs, such as vLLM.",
    },
    Layout {
        name: "prime-rl",
        trainer: "trainer_logprobs",
        sampler: "inference_logprobs",
        mask: "loss_mask",
        tokens: ["token_ids"; 2],
        alignment: Alignment::Same,
        trainer_setting: "Give the files that the trainer writes with trainer.enable_token_export.",
        sampler_setting: "Export the tokens of an RL run: in SFT mode there is no sampler.",
    },
    Layout {
        name: "slime or miles",
        trainer: "log_probs",
        sampler: "rollout_log_probs",
        mask: "loss_masks",
        tokens: ["tokens"; 2],
        alignment: Alignment::Same,
        trainer_setting: "Save with --save-debug-train-data. With --use-rollout-logprobs, add --get-mismatch-metrics.",
        sampler_setting: "Have your generate function fill sample.rollout_log_probs.",
    },
    Layout {
        name: "SkyRL",
        trainer: "action_log_probs",
        sampler: "rollout_logprobs",
        mask: "loss_mask",
        tokens: ["sequences"; 2],
        alignment: Alignment::Same,
        trainer_setting: "Set trainer.dump_data_batch=true, with a loss that needs the policy's forward pass.",
        sampler_setting: "Set generator.sampling_params.logprobs=1.",
    },
    Layout {
        name: "plain",
        trainer: "trainer",
        sampler: "sampler",
        mask: "mask",
        tokens: ["tokens", "input_ids"],
        alignment: Alignment::Same,
        trainer_setting: ANY_TRAINER,
        sampler_setting: ANY_SAMPLER,
    },
];

impl Keys {
    /// The layout that has the most of its names in a dump.
    pub(super) fn layout(&self, has: impl Fn(&str) -> bool) -> Layout<'_> {
        let fit = |layout: &Layout| {
            let mut sides = usize::from(has(layout.trainer)) + usize::from(has(layout.sampler));
            // Many files have a key `logprobs`, so that alone does not show AReaL.
            if layout.alignment == Alignment::TrainerAhead && sides < 2 && !has(layout.trainer) && !has(AREAL_VERSIONS)
            {
                sides = 0;
            }
            (sides, has(layout.mask), layout.tokens.into_iter().any(&has))
        };
        let mut layout = self.layouts().max_by_key(fit).expect("there are layouts");
        if layout.alignment == Alignment::TrainerAhead && has(AREAL_AFTER_ROLL) {
            layout.alignment = Alignment::AllAhead;
        }
        if self.trainer.is_some() && self.sampler.is_some() {
            return Layout {
                name: "plain",
                alignment: Alignment::Same,
                trainer_setting: ANY_TRAINER,
                sampler_setting: ANY_SAMPLER,
                ..layout
            };
        }
        layout
    }

    /// Whether any layout reads this name.
    pub(super) fn is_wanted(&self, name: &str) -> bool {
        let reads = |layout: Layout| {
            [layout.trainer, layout.sampler, layout.mask].contains(&name) || layout.tokens.contains(&name)
        };
        let masks = [TOOL_MASK, RL_WEIGHTS, SEQUENCE_MASK, ATTENTION_MASK, PROMPT_MASK];
        masks.contains(&name) || [AREAL_VERSIONS, AREAL_AFTER_ROLL].contains(&name) || self.layouts().any(reads)
    }

    fn layouts(&self) -> impl Iterator<Item = Layout<'_>> {
        LAYOUTS.into_iter().map(|layout| Layout {
            trainer: self.trainer.as_deref().unwrap_or(layout.trainer),
            sampler: self.sampler.as_deref().unwrap_or(layout.sampler),
            mask: self.mask.as_deref().unwrap_or(layout.mask),
            tokens: self.tokens.as_deref().map_or(layout.tokens, |tokens| [tokens; 2]),
            ..layout
        })
    }
}
