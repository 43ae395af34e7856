use std::path::PathBuf;

use clap::Args;
use sardonyx::{Result, Side, TokenizerOptions, Truncation};

use crate::text::tell;

#[derive(Args)]
pub struct Tokenizer {
    /// A Hugging Face tokenizer.json, or its folder. The tokenizer_config.json beside it is read too
    #[arg(value_name = "TOKENIZER.json")]
    source: PathBuf,

    /// The .onnx file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Take a second input, text_pair, and join each of its strings to one of text
    #[arg(long)]
    pairs: bool,

    /// Truncate to N tokens, special ones included, or with 0 not at all [default: the tokenizer's]
    #[arg(long, value_name = "N")]
    max_length: Option<usize>,

    /// Which text of a pair is truncated: longest_first, only_first or only_second
    #[arg(long, value_name = "HOW")]
    truncation: Option<Truncation>,

    /// Drop tokens from the left or the right
    #[arg(long, value_name = "SIDE")]
    truncation_side: Option<Side>,

    /// Pad every row to the max length, not just to the longest of its batch
    #[arg(long)]
    pad_to_max_length: bool,

    /// The token to pad with [default: the tokenizer's, or a usual one from its vocabulary]
    #[arg(long, value_name = "TOKEN")]
    pad_token: Option<String>,

    /// Pad on the left or the right
    #[arg(long, value_name = "SIDE")]
    padding_side: Option<Side>,

    /// Do not put special tokens around the texts
    #[arg(long)]
    no_special_tokens: bool,
}

impl Tokenizer {
    pub fn execute(&self) -> Result<()> {
        let options = TokenizerOptions::new()
            .pairs(self.pairs)
            .pad_to_max_length(self.pad_to_max_length)
            .add_special_tokens(!self.no_special_tokens);
        let options = self.max_length.into_iter().fold(options, TokenizerOptions::max_length);
        let options = self.truncation.into_iter().fold(options, TokenizerOptions::truncation);
        let options = self.truncation_side.into_iter().fold(options, TokenizerOptions::truncation_side);
        let options = self.pad_token.iter().fold(options, TokenizerOptions::pad_token);
        let options = self.padding_side.into_iter().fold(options, TokenizerOptions::padding_side);
        let model = sardonyx::tokenizer_with(&self.source, &options)?;
        model.save(&self.output)?;
        tell("wrote", self.output.display());
        tell("note", "its operator, sardonyx:Tokenize, runs in sardonyx only");
        if model.nodes().any(|node| node.attribute("max_length") == Ok(Some(0i64)))
            && self.max_length.is_none()
        {
            tell(
                "note",
                "it truncates nothing; if the model after it has a limit, give that as --max-length",
            );
        }
        Ok(())
    }
}
