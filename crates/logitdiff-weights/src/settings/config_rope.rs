//! The RoPE that transformers computes from a config.json, in today's form or an older one.

use serde_json::Value;

use super::classes::Values;
use super::names::CONTEXT;
use super::outcome::as_count;
use super::rope::{FULL, Rope, Ropes, SLIDING, Yarn, mscale};

const ORIGINAL_CONTEXT: &str = "original_max_position_embeddings";
/// Older files have these at the top level, under the second name.
const FROM_THE_TOP: [(&str, &str); 5] = [
    ("rope_theta", "rope_theta"),
    ("rope_theta", "rotary_emb_base"),
    ("partial_rotary_factor", "partial_rotary_factor"),
    ("partial_rotary_factor", "rotary_pct"),
    (ORIGINAL_CONTEXT, ORIGINAL_CONTEXT),
];

/// Takes RoPE's keys out of `values`. Those that it does not understand go back as `rope_scaling.KEY`, to be compared
/// like any other setting. `usual` is the class's own `rope_parameters`, or null.
pub fn take_ropes(values: &mut Values, usual: &Value) -> Ropes {
    let mut ropes = Ropes::new();
    for (layer_type, mut parameters) in take_parameters(values, usual) {
        if let Some(rope) = compute(&mut parameters, values, &layer_type) {
            ropes.insert(layer_type.clone(), rope);
        }
        let prefix = if layer_type == FULL {
            String::new()
        } else {
            format!("{layer_type}.")
        };
        for (name, value) in parameters {
            values.insert(format!("rope_scaling.{prefix}{name}"), value);
        }
    }
    values.remove("rotary_dim");
    ropes
}

fn is_by_layer_type(parameters: &Value) -> bool {
    parameters
        .as_object()
        .is_some_and(|members| members.values().any(Value::is_object))
}

fn members(value: &Value) -> Values {
    value.as_object().cloned().unwrap_or_default()
}

/// The complete parameters of each type of layer.
fn take_parameters(values: &mut Values, usual: &Value) -> Vec<(String, Values)> {
    let given = [values.remove("rope_scaling"), values.remove("rope_parameters")];
    let stated = given.into_iter().flatten().find(Value::is_object).unwrap_or_default();
    let mut top = Values::new();
    for (name, old_name) in FROM_THE_TOP {
        if let Some(value) = values.remove(old_name).filter(|value| !value.is_null()) {
            top.insert(name.to_owned(), value);
        }
    }
    let local_base = values.remove("rope_local_base_freq");

    let mut by_type = Vec::new();
    if is_by_layer_type(&stated) {
        for (layer_type, own) in members(&stated) {
            let complete = completed(&own, &top, &usual[&layer_type]);
            by_type.push((layer_type, complete));
        }
    } else if is_by_layer_type(usual) {
        // An older file states the full layers' RoPE. The sliding ones share its base only where they usually do.
        by_type.push((FULL.to_owned(), completed(&stated, &top, &usual[FULL])));
        if usual[SLIDING]["rope_theta"] != usual[FULL]["rope_theta"] {
            top.remove("rope_theta");
        }
        top.extend(local_base.map(|base| ("rope_theta".to_owned(), base)));
        by_type.push((SLIDING.to_owned(), completed(&Value::Null, &top, &usual[SLIDING])));
    } else {
        by_type.push((FULL.to_owned(), completed(&stated, &top, usual)));
    }
    by_type
}

/// What is stated has the first word, then the top level, and then the class.
fn completed(stated: &Value, top: &Values, usual: &Value) -> Values {
    let mut parameters = members(usual);
    if stated.is_object() {
        parameters.retain(|name, _| name == "rope_theta" || name == "partial_rotary_factor");
    }
    parameters.extend(top.clone());
    let mut stated = members(stated);
    stated.retain(|_, value| !value.is_null());
    if let Some(kind) = stated.remove("type") {
        stated.entry("rope_type").or_insert(kind);
    }
    parameters.extend(stated);
    parameters
}

fn take(parameters: &mut Values, name: &str) -> Option<f64> {
    let number = parameters.get(name)?.as_f64()?;
    parameters.remove(name);
    Some(number)
}

fn take_list(parameters: &mut Values, name: &str) -> Vec<f64> {
    serde_json::from_value(parameters.remove(name).unwrap_or_default()).unwrap_or_default()
}

/// Takes the parameters that it uses. None where the base or the size of a head is not known.
fn compute(parameters: &mut Values, values: &Values, layer_type: &str) -> Option<Rope> {
    let count = |name| as_count(values.get(name)?);
    let own_head = if layer_type == FULL {
        count("global_head_dim")
    } else {
        None
    };
    let head = own_head.or(count("head_dim")).or(count("qk_rope_head_dim"))?;
    let mut base = take(parameters, "rope_theta")?;
    let share = take(parameters, "partial_rotary_factor").unwrap_or(1.0).clamp(0.0, 1.0);
    let dimensions = count("qk_rope_head_dim")
        .or(count("rotary_dim"))
        .unwrap_or((head as f64 * share) as usize);
    let context = values.get(CONTEXT).and_then(Value::as_f64).unwrap_or(f64::NAN);
    let original_context = take(parameters, ORIGINAL_CONTEXT).unwrap_or(context);
    parameters.remove(CONTEXT);

    let stated_kind = parameters.remove("rope_type").unwrap_or("default".into());
    let kind = stated_kind.as_str().unwrap_or_default();
    let alpha = if kind == "dynamic" {
        take(parameters, "alpha")
    } else {
        None
    };
    base *= alpha.unwrap_or(1.0).powf(head as f64 / (head as f64 - 2.0));
    let mut rope = Rope::plain(base, if kind == "proportional" { head } else { dimensions });
    rope.kind = Some(kind.to_owned());
    match kind {
        "default" | "mrope" => {}
        // Hunyuan's code uses its alpha, and nothing else.
        "dynamic" if alpha.is_some() => parameters.clear(),
        "linear" => rope.scale_linearly(take(parameters, "factor").unwrap_or(1.0)),
        "proportional" => {
            rope.frequencies[dimensions.min(head) / 2..].fill(0.0);
            rope.scale_linearly(take(parameters, "factor").unwrap_or(1.0));
        }
        "llama3" => scale_as_llama3(&mut rope, parameters, original_context),
        "yarn" => scale_by_yarn(&mut rope, parameters, original_context, context),
        "longrope" | "su" => scale_by_longrope(&mut rope, parameters, original_context, context),
        _ => _ = parameters.insert("rope_type".to_owned(), stated_kind.clone()),
    }
    Some(rope)
}

fn scale_as_llama3(rope: &mut Rope, parameters: &mut Values, original_context: f64) {
    rope.factor = take(parameters, "factor").unwrap_or(8.0);
    let low = take(parameters, "low_freq_factor").unwrap_or(1.0);
    let high = take(parameters, "high_freq_factor").unwrap_or(4.0);
    for frequency in &mut rope.frequencies {
        let turns = original_context * *frequency / std::f64::consts::TAU;
        let kept = if turns < low {
            0.0
        } else {
            ((turns - low) / (high - low)).min(1.0)
        };
        *frequency *= kept + (1.0 - kept) / rope.factor;
    }
}

fn scale_by_yarn(rope: &mut Rope, parameters: &mut Values, original_context: f64, context: f64) {
    let factor = take(parameters, "factor").unwrap_or(context / original_context);
    rope.scale_by_yarn(&Yarn {
        factor,
        original_context,
        beta_fast: take(parameters, "beta_fast").unwrap_or(32.0),
        beta_slow: take(parameters, "beta_slow").unwrap_or(1.0),
        truncates: parameters.remove("truncate") != Some(false.into()),
        extrapolation: take(parameters, "extrapolation_factor").unwrap_or(1.0),
    });
    let weight = take(parameters, "mscale").unwrap_or(0.0);
    rope.mscale_all_dim = take(parameters, "mscale_all_dim").unwrap_or(0.0);
    let usual = if weight != 0.0 && rope.mscale_all_dim != 0.0 {
        mscale(factor, weight) / mscale(factor, rope.mscale_all_dim)
    } else {
        mscale(factor, 1.0)
    };
    rope.attention_factor = take(parameters, "attention_factor").unwrap_or(usual);
}

fn scale_by_longrope(rope: &mut Rope, parameters: &mut Values, original_context: f64, context: f64) {
    rope.long = Some((rope.divided_by(&take_list(parameters, "long_factor")), original_context));
    rope.frequencies = rope.divided_by(&take_list(parameters, "short_factor"));
    let factor = take(parameters, "factor")
        .unwrap_or(context / original_context)
        .max(1.0);
    let usual = (1.0 + factor.ln() / original_context.ln()).sqrt();
    rope.attention_factor = take(parameters, "attention_factor").unwrap_or(usual);
}
