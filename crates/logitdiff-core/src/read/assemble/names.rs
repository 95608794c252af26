//! Finding out from their names which tensor is which.

use std::collections::BTreeMap;

use crate::run::OwnState;
use crate::wording::IGNORED;
use logitdiff_files::tensor::{Element, Tensor};
use logitdiff_files::{Error, Result};

pub const TOKEN_IDS: &[&str] = &["input_ids", "tokens", "token_ids", "ids", "reference_tokens"];
pub const MASK: &[&str] = &["attention_mask", "mask"];
/// In an encoder-decoder, these two are the scores' own tokens and mask.
pub const DECODER_IDS: &[&str] = &["decoder_input_ids"];
pub const DECODER_MASK: &[&str] = &["decoder_attention_mask"];
/// What a model reads in place of tokens. A mask beside them counts samples or frames, and not rows.
pub const SIGNALS: &[&str] = &["input_features", "input_values", "pixel_values"];
/// What a run may hold in place of logits, by preference.
pub const VECTORS: [&str; 4] = ["last_hidden_state", "embeddings", "sentence_embedding", "pooler_output"];

/// How many tensors a message lists.
const LISTED: usize = 12;

pub type Views = BTreeMap<String, Tensor>;

/// Whether `name` is `layers.3`, `layers.3.mlp`, `routers.3`, `gates.3` or the like.
pub fn is_state(name: &str) -> bool {
    matches!(name.split_once('.'), Some(("layers" | "routers" | "gates", rest)) if !rest.is_empty()) && !is_weight(name)
}

/// Whether `name` is one of the small tensors that say what the model was given.
pub fn is_input(name: &str) -> bool {
    TOKEN_IDS.contains(&name) || MASK.contains(&name) || ["sequence_lengths", "prompt_lengths"].contains(&name)
}

/// Whether `name` is one that models commonly give to an argument.
pub fn is_argument(name: &str) -> bool {
    const OTHERS: [&str; 7] = [
        "inputs_embeds",
        "position_ids",
        "token_type_ids",
        "pixel_",
        "grid_thw",
        "image_sizes",
        "labels",
    ];
    let is_other = OTHERS.iter().any(|part| name.contains(part)) && !name.contains("logit") && !is_logprobs(name);
    is_other || [DECODER_IDS, DECODER_MASK, SIGNALS].concat().contains(&name)
}

/// Whether a tensor is neither scores, an input nor a weight, and so something that the model computed on its way.
pub fn is_activation(name: &str, view: &Tensor) -> bool {
    let has_rows = view.shape().len() > 1 && view.count() > 0;
    has_rows && holds_computed_floats(name, view) && !is_named_as_scores(name) && !is_own_state(name)
}

/// Whether a tensor could be the output of any op. Unlike in `is_activation`, a router's logits count.
pub fn is_computed(name: &str, view: &Tensor) -> bool {
    let has_a_place = name.contains(|letter: char| letter.is_ascii_digit() || letter == '/');
    // Other logits beside the chosen ones are another run's, as in a file with both sides.
    let is_of_another_run = is_named_as_scores(name) && (!has_a_place || last_part(name) == "logits");
    view.count() > 1 && holds_computed_floats(name, view) && !is_of_another_run
}

fn holds_computed_floats(name: &str, view: &Tensor) -> bool {
    let is_unnamed = name.trim_start_matches("arr_").parse::<usize>().is_ok();
    let is_given = is_input(last_part(name)) || is_argument(last_part(name)) || is_weight(name);
    view.float_type().is_ok() && !is_unnamed && !is_given
}

fn is_named_as_scores(name: &str) -> bool {
    name.to_lowercase().contains("logit") || is_logprobs(name) || is_top_k(last_part(name))
}

fn last_part(name: &str) -> &str {
    name.rsplit(['.', '/']).next().unwrap_or(name)
}

/// Whether `name` is one of the states that have a row for each position by definition.
pub fn is_own_state(name: &str) -> bool {
    OwnState::of(name).is_some()
}

/// Rows of only the best scores would pass for a tiny vocabulary.
pub fn is_top_k(name: &str) -> bool {
    name.starts_with("top")
}

pub fn is_logprobs(name: &str) -> bool {
    ["logprob", "log_prob", "logps"].iter().any(|part| name.contains(part))
}

/// Whether `name` is that of embeddings, which feed no softmax.
pub fn is_vectors(name: &str) -> bool {
    !name.contains("logit")
        && ["embed", "hidden", "pooler", "pooled"]
            .iter()
            .any(|part| name.contains(part))
}

/// Whether a tensor is named as logits, beside any that hold only the top ones.
pub fn has_whole_rows(views: &Views) -> bool {
    views
        .iter()
        .any(|(name, view)| could_be_logits(name, view) && (name.contains("logit") || view.shape().len() > 2))
}

/// A misspelt mask or layer would otherwise be left out in silence. `used` names the tensors or lists that were read.
pub fn note_on_ignored(views: &Views, used: &[&str]) -> Option<String> {
    const SHOWN: usize = 3;
    let is_known = |name: &str| {
        let stem = name
            .trim_end_matches(|letter: char| letter.is_ascii_digit())
            .trim_end_matches('.');
        let last = last_part(stem);
        // Other logits are a choice that `FILE#NAME` makes, and items of a list may have no name.
        let is_scores =
            used.contains(&name) || used.contains(&stem) || ["", "arr_"].contains(&stem) || last == "logits";
        is_scores || is_state(name) || is_input(last) || is_argument(last) || is_activation(name, &views[name])
    };
    let ignored: Vec<String> = views
        .keys()
        .filter(|name| !is_known(name))
        .map(|name| format!("{name:?}"))
        .collect();
    let more = if ignored.len() > SHOWN {
        format!(" and {} more", ignored.len() - SHOWN)
    } else {
        String::new()
    };
    let names = ignored[..ignored.len().min(SHOWN)].join(", ");
    (!ignored.is_empty()).then(|| {
        format!("{IGNORED} {names}{more}. The names that are read are logits, input_ids, attention_mask, layers.N and routers.N.")
    })
}

/// Whether several tensors could be the logits.
pub fn needs_choice(views: &Views) -> bool {
    let candidates = views.iter().filter(|(name, view)| could_be_logits(name, view)).count();
    candidates > 1 && !is_checkpoint(views) && find_logits(views, "", None, &mut Vec::new()).is_err()
}

fn is_weight(name: &str) -> bool {
    [".weight", "bias", ".kernel", ".embedding"]
        .iter()
        .any(|ending| name.ends_with(ending))
}

/// The first of `names` that lies beside the tensor `logits` (`hf.input_ids` for `hf.logits`), or else at the top.
pub fn beside<'a>(views: &'a Views, logits: &str, names: &[&str]) -> Option<(&'a str, &'a Tensor)> {
    let parent = &logits[..logits.rfind(['.', '/']).map_or(0, |at| at + 1)];
    let mut paths = [parent, ""]
        .into_iter()
        .flat_map(|parent| names.iter().map(move |name| format!("{parent}{name}")));
    paths
        .find_map(|path| views.get_key_value(&path))
        .map(|(name, view)| (name.as_str(), view))
}

/// The name of the tensor that holds the scores. `file` and `chosen` are the two halves of `FILE#NAME`.
pub fn find_logits<'a>(views: &'a Views, file: &str, chosen: Option<&str>, notes: &mut Vec<String>) -> Result<&'a str> {
    let file = chosen
        .and_then(|name| file.strip_suffix(name)?.strip_suffix('#'))
        .unwrap_or(file);
    let wanted = chosen.unwrap_or("logits");
    let exact = [wanted.to_owned(), format!("{wanted}.logits")]
        .into_iter()
        .find_map(|name| views.get_key_value(&name));
    if let Some((name, _)) = exact {
        return Ok(name);
    }
    let all: Vec<&str> = views.keys().map(String::as_str).collect();
    let candidates: Vec<&str> = all
        .iter()
        .copied()
        .filter(|name| could_be_logits(name, &views[*name]))
        .collect();
    let named: Vec<&str> = candidates
        .iter()
        .copied()
        .filter(|name| name.to_lowercase().contains("logit") && !is_weight(name))
        .collect();
    let vectors = VECTORS.into_iter().find(|name| candidates.contains(name));
    if let Some(name) = vectors.filter(|_| chosen.is_none() && named.is_empty()) {
        return Ok(name);
    }
    match (chosen, &named[..], &candidates[..]) {
        (Some(name), ..) => Err(Error::new(
            format!("there is no tensor {name:?}; it holds {}", list(views, &all)),
            choose(file, &candidates),
        )),
        (None, [], _) if is_checkpoint(views) => Err(checkpoint(views.len())),
        (None, [only], _) | (None, [], [only]) => {
            if candidates.len() > 1 || (named.is_empty() && !is_logprobs(only) && !is_vectors(only)) {
                notes.push(format!(
                    "Took the tensor {only:?} as the logits; write {file}#NAME to choose another."
                ));
            }
            Ok(only)
        }
        (None, _, []) => Err(Error::new(
            format!(
                "it has no tensor of floats to take as logits; it holds {}",
                list(views, &all)
            ),
            "Save the scores as `logits`, in float32, float16, bfloat16 or float64.",
        )),
        (None, ..) => Err(Error::new(
            format!("several tensors could be the logits: {}", list(views, &candidates)),
            choose(file, if named.is_empty() { &candidates } else { &named }),
        )),
    }
}

fn could_be_logits(name: &str, view: &Tensor) -> bool {
    let last = last_part(name);
    matches!(view.element(), Element::Float(_))
        && view.count() > 1
        && !is_state(name)
        && !is_input(last)
        && !is_argument(last)
        && !is_top_k(last)
}

fn is_checkpoint(views: &Views) -> bool {
    let weights = views.keys().filter(|name| is_weight(name) || *name == "weight").count();
    weights > 0 && weights * 5 >= views.len()
}

pub fn checkpoint(tensors: usize) -> Error {
    Error::new(
        format!("this is a model checkpoint ({tensors} tensors of weights), not the logits that a model gave"),
        "Run the model and save its logits, or give its folder as hf:FOLDER to have that done.",
    )
}

fn choose(file: &str, candidates: &[&str]) -> String {
    let path = |name: &str| format!("'{file}#{}'", name.escape_debug());
    let looks_trusted = |name: &str| {
        ["hf", "ref", "golden", "expected"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    match *candidates {
        [reference, other] | [other, reference] if looks_trusted(reference) => {
            format!(
                "To compare the two sides, run: logitdiff compare {} {}",
                path(reference),
                path(other)
            )
        }
        _ => format!(
            "Choose one by adding its name to the path: {}.",
            path(candidates.first().unwrap_or(&"NAME"))
        ),
    }
}

fn list(views: &Views, names: &[&str]) -> String {
    let mut shown: Vec<String> = names
        .iter()
        .take(LISTED)
        .map(|&name| format!("{name:?} ({})", views[name]))
        .collect();
    if names.len() > LISTED {
        shown.push(format!("and {} more", names.len() - LISTED));
    }
    if shown.is_empty() {
        "nothing".to_owned()
    } else {
        shown.join(", ")
    }
}
