//! The operators that neither onnx nor ONNX Runtime has a schema of: those of onnxruntime-extensions, and our own.

use crate::schema::Presence::{Int, Needed, Text};
use crate::schema::{Attribute, Parameter, Parameters, Presence, Schema, attr, one, op, opt, unofficial};
use sardonyx_tensor::DType;

const STRINGS: u128 = 1 << DType::String.code();
const IDS: u128 = 1 << DType::I64.code();
const BOOLS: u128 = 1 << DType::Bool.code();
const TEXT: Parameter = one("text", 0, STRINGS);

pub const SCHEMAS: [Schema; 8] = [
    extension("StringEqual", &[TEXT, one("other", 0, STRINGS)], &[one("equal", 0, BOOLS)], &[]),
    extension("StringJoin", &[TEXT, one("separator", 0, STRINGS), one("axis", 0, IDS)], &[TEXT], &[]),
    extension(
        "StringRegexReplace",
        &[TEXT, one("pattern", 0, STRINGS), one("rewrite", 0, STRINGS)],
        &[TEXT],
        &[int("global_replace", 1)],
    ),
    extension(
        "StringSplit",
        &[TEXT, one("separators", 0, STRINGS), one("skip_empty", 0, BOOLS)],
        &[one("indices", 0, IDS), one("values", 0, STRINGS), one("shape", 0, IDS)],
        &[],
    ),
    extension("StringToHashBucketFast", &[TEXT, one("num_buckets", 0, IDS)], &[one("buckets", 0, IDS)], &[]),
    bert_tokenizer("ai.onnx.contrib"),
    bert_tokenizer("com.microsoft.extensions"),
    unofficial(op(
        "sardonyx",
        "Tokenize",
        1,
        &[one("text", 0, STRINGS), opt("text_pair", 0, STRINGS)],
        &[one("input_ids", 0, IDS), opt("attention_mask", 0, IDS), opt("token_type_ids", 0, IDS)],
        &[
            int("add_special_tokens", 1),
            int("max_length", 0),
            int("pad_id", 0),
            int("pad_to_max_length", 0),
            int("pad_type_id", 0),
            string("padding_side", Text("right")),
            string("tokenizer_json", Needed),
            string("truncation", Text("longest_first")),
            string("truncation_side", Text("right")),
        ],
    )),
];

const fn extension(
    name: &'static str,
    inputs: Parameters,
    outputs: Parameters,
    attributes: &'static [Attribute],
) -> Schema {
    unofficial(op("ai.onnx.contrib", name, 1, inputs, outputs, attributes))
}

const fn bert_tokenizer(domain: &'static str) -> Schema {
    const INPUTS: &[Parameter] = &[one("text", 0, STRINGS)];
    const OUTPUTS: &[Parameter] = &[
        one("input_ids", 0, IDS),
        opt("token_type_ids", 0, IDS),
        opt("attention_mask", 0, IDS),
        opt("offset_mapping", 0, IDS),
    ];
    const ATTRIBUTES: &[Attribute] = &[
        string("cls_token", Text("[CLS]")),
        int("do_basic_tokenize", 1),
        int("do_lower_case", 1),
        string("mask_token", Text("[MASK]")),
        int("max_length", -1),
        string("pad_token", Text("[PAD]")),
        string("sep_token", Text("[SEP]")),
        int("strip_accents", 0),
        string("suffix_indicator", Text("##")),
        int("tokenize_chinese_chars", 1),
        string("truncation_strategy_name", Text("longest_first")),
        string("unk_token", Text("[UNK]")),
        string("vocab_file", Needed),
    ];
    unofficial(op(domain, "BertTokenizer", 1, INPUTS, OUTPUTS, ATTRIBUTES))
}

const fn int(name: &'static str, default: i64) -> Attribute {
    attr(name, 2, Int(default))
}

const fn string(name: &'static str, presence: Presence) -> Attribute {
    attr(name, 3, presence)
}
