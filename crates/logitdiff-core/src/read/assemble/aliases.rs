//! The other names that people give to a run's fields. Python uses them to sort out what a user holds in memory.

use std::collections::BTreeMap;

use super::{names, top};

/// For each name that the reader accepts, the usual name of that field.
pub fn field_aliases() -> BTreeMap<String, &'static str> {
    let mut aliases = BTreeMap::new();
    for prefix in top::PREFIXES {
        for ending in top::VALUES {
            let field = if ending == "logits" {
                "topk_logits"
            } else {
                "topk_logprobs"
            };
            aliases.insert(format!("{prefix}{ending}"), field);
        }
        for ending in top::IDS {
            aliases.insert(format!("{prefix}{ending}"), "topk_ids");
        }
    }
    for names in [names::TOKEN_IDS, names::MASK] {
        for &name in names {
            aliases.insert(name.to_owned(), names[0]);
        }
    }
    aliases
}
