//! Which of the models in a server's `/v1/models` is meant.

use logitdiff_core::{Error, Result};
use serde_json::Value;

use super::address::Address;

pub struct Listing<'a> {
    cards: &'a [Value],
    /// The name that the user gave, or else that of the only model.
    pub name: Option<&'a str>,
}

/// A LoRA adapter, which SGLang is asked for beside the name of its base.
pub struct Adapter {
    pub base: String,
    pub name: String,
}

impl<'a> Listing<'a> {
    pub fn new(address: &'a Address, reply: &'a Value) -> Result<Self> {
        let cards = reply["data"].as_array().map_or(&[][..], Vec::as_slice);
        let name = match (&address.model, cards) {
            (Some(name), _) => Some(name.as_str()),
            (None, []) => None,
            // vLLM lists a model once for each of its aliases.
            (None, [first, others @ ..]) if others.iter().all(|card| is_alias(card, first)) => first["id"].as_str(),
            (None, _) => {
                let names: Vec<String> = cards
                    .iter()
                    .take(10)
                    .map(|card| format!("{:?}", card["id"].as_str().unwrap_or_default()))
                    .collect();
                let cause = format!("the server has {} models, among them {}", cards.len(), names.join(", "));
                return Err(Error::usage(cause, "Choose one by adding ,model=NAME to the URL.").in_file(&address.root));
            }
        };
        Ok(Self { cards, name })
    }

    /// Null if the server does not list it.
    fn card(&self, name: Option<&str>) -> &'a Value {
        self.cards
            .iter()
            .find(|card| name.is_some() && card["id"].as_str() == name)
            .unwrap_or(&Value::Null)
    }

    /// A model that is not listed is served by the same engine as those that are.
    pub fn owner(&self) -> &'a str {
        let own = self.card(self.name)["owned_by"].as_str();
        own.or_else(|| self.cards.first()?["owned_by"].as_str())
            .unwrap_or_default()
    }

    /// The most tokens that a sequence may have. An adapter leaves that to its base.
    pub fn context(&self) -> Option<u64> {
        let card = self.card(self.name);
        card["max_model_len"]
            .as_u64()
            .or_else(|| self.card(card["parent"].as_str())["max_model_len"].as_u64())
    }

    /// The name of the first model, if the server lists some and the one that is meant is not among them.
    pub fn in_place_of_unlisted(&self) -> Option<&'a str> {
        self.cards.first().filter(|_| self.card(self.name).is_null())?["id"].as_str()
    }

    /// SGLang serves its base under any name. So a name that it does not list is taken for an adapter too, which its
    /// gateway does not list, and the server refuses the name if it has no such adapter.
    pub fn adapter(&self) -> Option<Adapter> {
        let name = self.name?;
        let adapter = |base: &str, name: &str| Adapter {
            base: base.into(),
            name: name.into(),
        };
        if let Some(base) = self.card(self.name)["parent"].as_str() {
            return Some(adapter(base, name));
        }
        let first = self.in_place_of_unlisted()?;
        // Its OpenAI routes know an adapter as `BASE:ADAPTER`.
        let mut bases = self.cards.iter().filter_map(|card| card["id"].as_str());
        let joined = bases.find_map(|base| Some(adapter(base, name.strip_prefix(base)?.strip_prefix(':')?)));
        Some(joined.unwrap_or_else(|| adapter(first, name)))
    }
}

fn is_alias(card: &Value, other: &Value) -> bool {
    card["root"].is_string() && card["root"] == other["root"]
}
