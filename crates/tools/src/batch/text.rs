//! Turns texts into tokens, with the tokenizer in the model's folder.
//!
//! No text is padded to the length of another. Those of one length are joined, so each gets the result that it has alone.

use std::path::Path;

use sardonyx_data::{Feed, Samples, batch};
use sardonyx_graph::{Axis, ValueInfo};
use sardonyx_tensor::{DType, Result, Tensor};

use crate::tokenizer::{self, TokenizerOptions};
use crate::{Outputs, Session, SessionOptions};

pub(super) struct Tokenizer {
    session: Session,
    /// The model's inputs that the tokenizer fills, with their types.
    wanted: Vec<(String, DType)>,
    /// Whether the model takes a fixed number of tokens, so that the padding stays.
    is_padded: bool,
    max_length: usize,
}

impl Tokenizer {
    pub fn new(file: &Path, pairs: bool, inputs: &[&ValueInfo]) -> Result<Self> {
        let length = inputs
            .iter()
            .find(|input| input.name == "input_ids")
            .and_then(|ids| ids.axes().get(1).and_then(Axis::fixed));
        let options = TokenizerOptions::new().pairs(pairs).pad_to_max_length(length.is_some());
        let model =
            tokenizer::from_path(file, &length.into_iter().fold(options, TokenizerOptions::max_length))?;
        let max_length = model
            .ir()
            .graph
            .nodes
            .first()
            .and_then(|node| crate::Node(node).attribute::<i64>("max_length").ok().flatten());
        let known = inputs.iter().filter(|input| {
            ["input_ids", "attention_mask", "token_type_ids", "position_ids"].contains(&&*input.name)
        });
        let dtype =
            |input: &ValueInfo| input.ty.as_ref().and_then(|ty| ty.as_tensor()?.dtype).unwrap_or(DType::I64);
        Ok(Self {
            session: Session::with_options(&model, &SessionOptions::new().threads(1))?,
            wanted: known.map(|input| (input.name.clone(), dtype(input))).collect(),
            is_padded: length.is_some(),
            max_length: max_length.unwrap_or_default() as usize,
        })
    }

    /// Replaces the texts by a part for each, with its tokens.
    pub fn apply(&self, samples: &mut Samples) -> Result<()> {
        for (range, texts) in std::mem::take(&mut samples.parts) {
            for (offset, position) in range.enumerate() {
                let own =
                    texts.iter().map(|(name, texts)| Ok((name, batch::rows(texts, offset..offset + 1)?)));
                match self.session.run(own.collect::<Result<Vec<_>>>()?) {
                    Ok(tokens) => samples.parts.push((
                        position..position + 1,
                        self.feed(&tokens, samples.lines[position], &mut samples.notes)?,
                    )),
                    Err(error) => samples
                        .faults
                        .push((position, error.at(format_args!("row {}", samples.lines[position])))),
                }
            }
        }
        Ok(())
    }

    fn feed(&self, tokens: &Outputs, line: u64, notes: &mut Vec<String>) -> Result<Feed> {
        let mask = tokens.get("attention_mask")?.as_tensor()?.as_slice::<i64>()?;
        if mask.iter().sum::<i64>() == self.max_length as i64 && self.max_length > 0 {
            notes.push(format!("texts are cut at {} tokens, which row {line} reaches", self.max_length));
        }
        let value = |name: &str| match name {
            "position_ids" => {
                let first = if self.is_padded {
                    mask.iter().take_while(|&&is_token| is_token == 0).count()
                } else {
                    0
                };
                Tensor::new(
                    &[1, mask.len()],
                    (0..mask.len()).map(|at| at.saturating_sub(first) as i64).collect(),
                )
            }
            _ => tokens.get(name)?.as_tensor().cloned(),
        };
        self.wanted.iter().map(|(name, dtype)| Ok((name.clone(), value(name)?.cast(*dtype)?))).collect()
    }
}
