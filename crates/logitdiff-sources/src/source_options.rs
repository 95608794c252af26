//! The options that ride on a source, as in `hf:MODEL,precision=bf16`, so that each side can have its own.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::str::FromStr;

use logitdiff_core::{Error, Result};

pub struct SourceOptions<'a> {
    source: &'a str,
    values: BTreeMap<&'a str, &'a str>,
}

impl<'a> SourceOptions<'a> {
    /// Takes `,name=value` off the end of `source` until none is left. Other commas are part of the name.
    pub fn split(source: &'a str, known: &[&str]) -> Result<(&'a str, Self)> {
        let (mut rest, mut pairs) = (source, Vec::new());
        while let Some((before, last)) = rest.rsplit_once(',')
            && let Some((name, value)) = last.split_once('=')
        {
            pairs.push((name.trim(), value.trim()));
            rest = before;
        }
        let mut values = BTreeMap::new();
        for (name, value) in pairs {
            // The value stays out of the message, in case it is a key.
            let cause = match name {
                _ if !known.contains(&name) => format!("there is no option {name:?}"),
                _ if value.is_empty() => format!("the option {name} has no value"),
                _ if values.insert(name, value).is_some() => format!("the option {name} is given twice"),
                _ => continue,
            };
            let next_step = format!(
                "Write each option once, as ,NAME=VALUE. The names are {}.",
                known.join(", ")
            );
            return Err(Error::usage(cause, next_step).in_file(rest));
        }
        Ok((rest, Self { source: rest, values }))
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.values.get(name).map(|&value| value.to_owned())
    }

    pub fn number<T: FromStr + PartialOrd + ToString>(
        &self,
        name: &str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.values.get(name) else {
            return Ok(None);
        };
        value
            .parse()
            .ok()
            .filter(|number| range.contains(number))
            .map(Some)
            .ok_or_else(|| {
                let next_step = format!(
                    "Give a number from {} to {}.",
                    range.start().to_string(),
                    range.end().to_string()
                );
                Error::usage(format!("{name} cannot be {value:?}"), next_step).in_file(self.source)
            })
    }
}
