//! The string operators of onnxruntime-extensions, which tf2onnx emits for TensorFlow's string ops.

use super::check_room_for_pieces;
use super::pattern::Pattern;
use crate::prelude::*;
use crate::schema::{self, Parameter, Parameters, Schema, int, one, only, unofficial};

pub(crate) const OPERATORS: &[Operator] = &[
    composite("StringEqual", |_| lowering(string_equal)).in_domain(DOMAIN).schemas(&[extension(
        "StringEqual",
        &[TEXT, one("other", 0, STRINGS)],
        &[one("equal", 0, BOOLS)],
        &[],
    )]),
    plain::<StringJoin>("StringJoin").in_domain(DOMAIN).schemas(&[extension(
        "StringJoin",
        &[TEXT, one("separator", 0, STRINGS), one("axis", 0, IDS)],
        &[TEXT],
        &[],
    )]),
    operator::<StringRegexReplace>("StringRegexReplace").in_domain(DOMAIN).schemas(&[extension(
        "StringRegexReplace",
        &[TEXT, one("pattern", 0, STRINGS), one("rewrite", 0, STRINGS)],
        &[TEXT],
        &[int("global_replace", 1)],
    )]),
    plain::<SparseStringSplit>("StringSplit").in_domain(DOMAIN).schemas(&[extension(
        "StringSplit",
        &[TEXT, one("separators", 0, STRINGS), one("skip_empty", 0, BOOLS)],
        &[one("indices", 0, IDS), one("values", 0, STRINGS), one("shape", 0, IDS)],
        &[],
    )]),
    plain::<StringToHashBucketFast>("StringToHashBucketFast").in_domain(DOMAIN).schemas(&[extension(
        "StringToHashBucketFast",
        &[TEXT, one("num_buckets", 0, IDS)],
        &[one("buckets", 0, IDS)],
        &[],
    )]),
];

/// The one string of an input. The name is for messages.
fn one_string<'a>(cx: &Run<'a>, input: usize, name: &str) -> Result<&'a str> {
    match cx.input(input)?.as_strings()? {
        [text] => Ok(text),
        all => bail!(Invalid, "its {name} has {} strings, not one", all.len()),
    }
}

fn one_int(ints: &[i64], name: &str) -> Result<i64> {
    match ints {
        &[number] => Ok(number),
        _ => bail!(Invalid, "its {name} has {} elements, not one", ints.len()),
    }
}

fn string_equal(to: &mut Program, inputs: &Inputs) -> Result<ValueId> {
    to.equal(inputs.get(0)?, inputs.get(1)?)
}

/// Each string's FarmHash fingerprint, modulo the number of buckets that the second input gives.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StringToHashBucketFast;

impl Op for StringToHashBucketFast {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::I64);
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (count, mut output) = (one_int(&cx.ints(1)?, "number of buckets")?, cx.allocate(0)?);
        ensure!(count > 0, "it cannot hash into {count} buckets");
        for (bucket, text) in output.bits_mut::<u64>()?.iter_mut().zip(cx.input(0)?.as_strings()?) {
            *bucket = farmhash2::fingerprint64(text.as_bytes()) % count as u64;
        }
        cx.set(0, output)
    }
}

/// Inputs: strings, a separator and the axis to join along. The result has at least one axis.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StringJoin;

impl Op for StringJoin {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let mut shape = Dims::from(cx.shape(0)?);
        let axis = resolve_axis(one_int(&cx.ints(2)?, "axis")?, shape.len().max(1))?;
        if shape.len() < 2 {
            return cx.set_shape(0, dims_of(&[1]));
        }
        shape.remove(axis);
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, separator, mut output) = (cx.input(0)?, one_string(cx, 1, "separator")?, cx.allocate(0)?);
        let (texts, shape) = (input.as_strings()?, if input.rank() == 0 { &[1] } else { input.shape() });
        let [_, len, inner] = around_axis(shape, resolve_axis(cx.ints(2)?[0], shape.len())?);
        ensure_memory(texts.len(), mean_size(texts) + separator.len())?;
        for (at, joined) in output.as_mut_strings()?.iter_mut().enumerate() {
            let parts = (0..len).map(|part| texts[(at / inner * len + part) * inner + at % inner].as_str());
            *joined = parts.collect::<Vec<_>>().join(separator);
        }
        cx.set(0, output)
    }
}

/// Inputs: strings, a pattern and its replacement, in which `\1` stands for the first group.
#[derive(Clone, Debug, PartialEq)]
pub struct StringRegexReplace {
    replaces_all: bool,
}

impl Read for StringRegexReplace {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { replaces_all: node.flag("global_replace", true)? })
    }
}

impl Op for StringRegexReplace {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (pattern, rewrite) =
            (Pattern::new(one_string(cx, 1, "pattern")?)?, one_string(cx, 2, "replacement")?);
        let (most, mut output) = (if self.replaces_all { usize::MAX } else { 1 }, cx.allocate(0)?);
        for (result, text) in output.as_mut_strings()?.iter_mut().zip(cx.input(0)?.as_strings()?) {
            check_cancelled(text.len())?;
            // The worst case is a match at every byte, or back-references that each copy the whole text.
            ensure_memory(text.len() + 1, rewrite.len() + 1)?;
            *result = pattern.replace(text, rewrite, most)?;
        }
        cx.set(0, output)
    }
}

/// Inputs: a vector of strings, the separator characters, and whether to skip empty parts.
/// Outputs a sparse matrix with a row per string, as indices, values and shape. Without separators,
/// each character is a part.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SparseStringSplit;

impl Op for SparseStringSplit {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_fact(0, Fact::tensor(DType::I64, Some([Dim::Unknown, Dim::Known(2)][..].into())));
        cx.set_rank(1, 1);
        cx.set_fact(2, Fact::tensor(DType::I64, Some(dims_of(&[2]))));
        check_shape(cx.shape(0)?, &[Dim::Unknown], "its input")
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (texts, separators) = (cx.input(0)?.as_strings()?, one_string(cx, 1, "separator")?);
        let skips_empty = one_int(&cx.ints(2)?, "skip_empty")? != 0;
        check_room_for_pieces(texts)?;
        let (mut indices, mut values, mut longest) = (Vec::new(), Vec::new(), 0);
        for (row, text) in (0..).zip(texts).filter(|(_, text)| !text.is_empty()) {
            let parts: Vec<&str> = match separators {
                "" => text.split_inclusive(|_| true).collect(),
                _ => text
                    .split(|next| separators.contains(next))
                    .filter(|part| !skips_empty || !part.is_empty())
                    .collect(),
            };
            ensure_memory(parts.len(), VALUE_OVERHEAD)?;
            longest = longest.max(parts.len() as i64);
            indices.extend((0..parts.len() as i64).flat_map(|column| [row, column]));
            values.extend(parts.into_iter().map(String::from));
        }
        cx.set(0, Tensor::new(&[values.len(), 2], indices)?)?;
        cx.set(1, Tensor::from_strings(&[values.len()], values)?)?;
        cx.set(2, Tensor::vector(vec![texts.len() as i64, longest]))
    }

    fn output_count(&self) -> usize {
        3
    }
}

const DOMAIN: &str = "ai.onnx.contrib";
const STRINGS: u128 = only(DType::String);
const IDS: u128 = only(DType::I64);
const BOOLS: u128 = only(DType::Bool);
const TEXT: Parameter = one("text", 0, STRINGS);

const fn extension(
    name: &'static str,
    inputs: Parameters,
    outputs: Parameters,
    attributes: &'static [schema::Attribute],
) -> Schema {
    unofficial(schema::op(DOMAIN, name, 1, inputs, outputs, attributes))
}
