//! One JSON object of a dump as named tensors.

use std::sync::Arc;

use jiter::{Jiter, JiterResult, Peek};

use super::layouts::Keys;
use super::record::Views;
use logitdiff_files::tensor::{Dtype, Element, Tensor};

/// Dumps nest their sequences no deeper than `{"samples": [{"log_probs": [[...]]}]}`.
const DEEPEST: usize = 6;

struct Collector<'a> {
    parser: Jiter<'a>,
    keys: &'a Keys,
    views: Views,
}

/// A list that no layout reads is named, but left empty.
pub fn views_of(mut text: Vec<u8>, keys: &Keys) -> JiterResult<Views> {
    // Python writes half a character as a lone surrogate, which the parser refuses. No text is used, so all are spoilt.
    for at in memchr::memmem::find_iter(&text, br"\ud").collect::<Vec<_>>() {
        text[at + 2] = b'0';
    }
    let mut collector = Collector {
        parser: Jiter::new(&text).with_allow_inf_nan(),
        keys,
        views: Views::new(),
    };
    collector.value("", false, 0)?;
    collector.parser.finish()?;
    Ok(collector.views)
}

impl Collector<'_> {
    fn value(&mut self, name: &str, is_wanted: bool, depth: usize) -> JiterResult<()> {
        match self.parser.peek()? {
            Peek::Object if depth < DEEPEST => self.object(name, depth),
            Peek::Array if depth < DEEPEST => self.list(name, is_wanted, depth),
            // A mask of whole sequences may be a bare number on each line.
            peek if is_wanted && (peek.is_num() || peek == Peek::True || peek == Peek::False) => {
                let value = self.number(peek)?;
                self.add(name, vec![value]);
                Ok(())
            }
            peek => self.parser.known_skip(peek),
        }
    }

    fn object(&mut self, name: &str, depth: usize) -> JiterResult<()> {
        let mut next = self.parser.known_object()?.map(str::to_owned);
        while let Some(key) = next {
            let path = if name.is_empty() {
                key.clone()
            } else {
                format!("{name}.{key}")
            };
            self.value(
                &path,
                self.keys.is_wanted(&key) || self.keys.is_wanted(&path),
                depth + 1,
            )?;
            next = self.parser.next_key()?.map(str::to_owned);
        }
        Ok(())
    }

    fn list(&mut self, name: &str, is_wanted: bool, depth: usize) -> JiterResult<()> {
        let mut next = self.parser.known_array()?;
        let is_nested = matches!(next, Some(Peek::Array | Peek::Object));
        let (mut values, mut index) = (Vec::new(), 0);
        while let Some(peek) = next {
            if is_nested {
                self.value(&format!("{name}.{index}"), is_wanted, depth + 1)?;
            } else if is_wanted {
                values.push(self.number(peek)?);
            } else {
                self.parser.known_skip(peek)?;
            }
            index += 1;
            next = self.parser.array_step()?;
        }
        if !is_nested {
            self.add(name, values);
        }
        Ok(())
    }

    /// Strict writers turn NaN and infinity into null or into text.
    fn number(&mut self, peek: Peek) -> JiterResult<f32> {
        Ok(match peek {
            Peek::True | Peek::False => f32::from(self.parser.known_bool(peek)?),
            Peek::Null => self.parser.known_null().map(|()| f32::NAN)?,
            Peek::String => self.parser.known_str()?.parse().unwrap_or(f32::NAN),
            _ => self.parser.known_float(peek)? as f32,
        })
    }

    fn add(&mut self, name: &str, values: Vec<f32>) {
        let shape = [values.len()];
        let tensor = Tensor::from_native(name, Arc::new(values), Element::Float(Dtype::F32), &shape);
        self.views
            .insert(name.to_owned(), tensor.expect("the shape is that of the values"));
    }
}
