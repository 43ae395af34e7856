//! The tokenizer classes of transformers. Each keeps the vocabulary of a `tokenizer.json`, and builds the
//! steps around it anew from the settings in `tokenizer_config.json`.

use serde_json::{Value as Json, json};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Bert,
    MpNet,
    Gpt2,
    Roberta,
    T5,
    XlmRoberta,
    Llama,
    /// It uses the file as it stands.
    Generic,
}

/// Each class, its names before `Tokenizer`, and the types of model that have it by default.
#[rustfmt::skip]
const CLASSES: [(Class, &[&str], &[&str]); 7] = [
    (Class::Bert, &["Bert", "DistilBert", "Electra", "ConvBert", "MobileBert", "SqueezeBert", "LayoutLM"],
        &["bert", "distilbert", "electra", "convbert", "mobilebert", "squeezebert", "layoutlm", "ernie", "nomic_bert"]),
    (Class::MpNet, &["MPNet"], &["mpnet"]),
    (Class::Gpt2, &["GPT2"], &["gpt2", "gpt_neo", "gptj", "opt", "phi", "starcoder2"]),
    (Class::Roberta, &["Roberta", "Bart", "Longformer"], &["roberta", "bart", "longformer", "data2vec-text"]),
    (Class::T5, &["T5"], &["t5", "mt5"]),
    (Class::XlmRoberta, &["XLMRoberta"], &["xlm-roberta"]),
    (Class::Llama, &["Llama"], &[]),
];

/// The further classes that pad on the left unless they are told otherwise.
const LEFT_PADDERS: [&str; 4] = ["CodeLlama", "Cohere", "Gemma", "XLNet"];

impl Class {
    /// `name` is a class's name before `Tokenizer`.
    pub fn find(name: Option<&str>, model_type: Option<&str>, file: &Json) -> Self {
        let found = CLASSES.iter().find(|(_, names, types)| match name {
            Some(name) => names.contains(&name),
            None => model_type.is_some_and(|kind| types.contains(&kind)),
        });
        let Some(&(class, _, types)) = found else { return Self::Generic };
        // Many newer models name one of these two classes without fitting it, and transformers knows that.
        let is_borrowed = model_type.is_some_and(|kind| kind != "llama" && !types.contains(&kind));
        let is_byte_level =
            steps(&file["pre_tokenizer"], "pretokenizers").any(|step| step["type"] == "ByteLevel");
        match class {
            Self::Gpt2 | Self::Llama if is_borrowed => Self::Generic,
            Self::Llama if is_byte_level => Self::Generic,
            class => class,
        }
    }

    pub fn pads_left(self, name: Option<&str>) -> bool {
        self == Self::Llama || name.is_some_and(|name| LEFT_PADDERS.contains(&name))
    }

    /// The special tokens that it has unless the settings name others.
    pub fn special_tokens(self) -> &'static [(&'static str, &'static str)] {
        #[rustfmt::skip]
        let tokens: &[_] = match self {
            Self::Bert => &[("unk", "[UNK]"), ("sep", "[SEP]"), ("pad", "[PAD]"), ("cls", "[CLS]"), ("mask", "[MASK]")],
            Self::MpNet => &[("unk", "[UNK]"), ("sep", "</s>"), ("pad", "<pad>"), ("cls", "<s>"), ("mask", "<mask>")],
            Self::Gpt2 => &[("bos", "<|endoftext|>"), ("eos", "<|endoftext|>"), ("unk", "<|endoftext|>")],
            Self::Roberta | Self::XlmRoberta => &[
                ("bos", "<s>"), ("eos", "</s>"), ("unk", "<unk>"), ("sep", "</s>"), ("pad", "<pad>"), ("cls", "<s>"),
                ("mask", "<mask>"),
            ],
            Self::T5 => &[("eos", "</s>"), ("unk", "<unk>"), ("pad", "<pad>")],
            Self::Llama => &[("bos", "<s>"), ("eos", "</s>"), ("unk", "<unk>")],
            Self::Generic => &[],
        };
        tokens
    }

    /// Replaces the normalizer and the pre-tokenizer in the contents of a `tokenizer.json`.
    pub fn rebuild_steps(self, file: &mut Json, settings: &Json) {
        let flag = |key: &str, default: bool| settings[key].as_bool().unwrap_or(default);
        let metaspace = |scheme: &str, split: bool| json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split});
        let (normalizer, pre_tokenizer) = match self {
            Self::Generic => return,
            Self::Bert | Self::MpNet => (
                json!({
                    "type": "BertNormalizer",
                    "clean_text": true,
                    "handle_chinese_chars": flag("tokenize_chinese_chars", true),
                    "strip_accents": settings["strip_accents"].as_bool(),
                    "lowercase": flag("do_lower_case", true),
                }),
                json!({"type": "BertPreTokenizer"}),
            ),
            Self::Gpt2 | Self::Roberta => (
                Json::Null,
                json!({"type": "ByteLevel", "add_prefix_space": flag("add_prefix_space", false), "trim_offsets": true}),
            ),
            Self::T5 | Self::XlmRoberta => {
                let scheme =
                    if self == Self::T5 || flag("add_prefix_space", true) { "always" } else { "never" };
                let precompiled =
                    steps(&file["normalizer"], "normalizers").find(|step| step["type"] == "Precompiled");
                let splits = [json!({"type": "WhitespaceSplit"}), metaspace(scheme, true)];
                (precompiled.cloned().into(), json!({"type": "Sequence", "pretokenizers": splits}))
            }
            Self::Llama => {
                let scheme = if flag("legacy", false) { "always" } else { "first" };
                (Json::Null, metaspace(if flag("add_prefix_space", true) { scheme } else { "never" }, false))
            }
        };
        (file["normalizer"], file["pre_tokenizer"]) = (normalizer, pre_tokenizer);
    }

    /// What puts the special tokens around the texts, unless the file's own serves. `token` gives the text
    /// and the id of a role such as `cls`.
    pub fn post_processor(self, own: &Json, token: impl Fn(&str) -> Option<(String, u32)>) -> Option<Json> {
        // A role, or a text of the pair. The type id is 1 from the position of `second` on.
        let (single, pair, second): (&[&str], &[&str], _) = match self {
            Self::Bert => (&["cls", "A", "sep"], &["cls", "A", "sep", "B", "sep"], 3),
            Self::MpNet | Self::Roberta => (&["cls", "A", "sep"], &["cls", "A", "sep", "sep", "B", "sep"], 6),
            Self::XlmRoberta => (&["bos", "A", "eos"], &["bos", "A", "eos", "eos", "B", "eos"], 6),
            Self::T5 => (&["A", "eos"], &["A", "eos", "B", "eos"], 4),
            _ if own.is_null() => (&["A"], &["A", "B"], 1),
            _ => return None,
        };
        let is_text = |piece: &str| matches!(piece, "A" | "B");
        let template = |pieces: &[&str]| -> Json {
            let piece = |(at, &id): (usize, &&str)| {
                let kind = if is_text(id) { "Sequence" } else { "SpecialToken" };
                json!({kind: {"id": id, "type_id": u8::from(at >= second)}})
            };
            pieces.iter().enumerate().map(piece).collect()
        };
        let tokens = pair.iter().filter(|piece| !is_text(piece)).map(|&role| {
            let (text, id) = token(role)?;
            Some((role, json!({"id": role, "ids": [id], "tokens": [text]})))
        });
        let tokens = tokens.collect::<Option<Json>>()?;
        Some(
            json!({"type": "TemplateProcessing", "single": template(single), "pair": template(pair), "special_tokens": tokens}),
        )
    }
}

/// A step, or those under `key` if it is a sequence of them.
fn steps<'a>(step: &'a Json, key: &str) -> std::slice::Iter<'a, Json> {
    step[key].as_array().map_or(std::slice::from_ref(step), Vec::as_slice).iter()
}
