//! Formatting of names, constants and attributes. All text from a model passes through here, and comes out as one line
//! with no control characters.

use itertools::Itertools;
use sardonyx_graph::{
    Attribute, AttributeValue, Function, Node, SparseInitializer, Weight, canonical_domain,
};
use sardonyx_tensor::{DType, Tensor, TypeClass};

/// The most elements of a weight that are read, and of a list that are shown.
const SMALL: usize = 8;
/// The most bytes of a string that are shown.
const SHORT: usize = 48;

/// Formats a name, in quotes if it could be mistaken for syntax.
pub fn name(text: &str) -> String {
    let quoted = format!("{text:?}");
    let is_syntax = |character: char| character.is_whitespace() || ",()<>=#".contains(character);
    let is_plain = quoted.len() == text.len() + 2 && !matches!(text, "" | "_") && !text.contains(is_syntax);
    if is_plain { text.to_owned() } else { quoted }
}

/// Formats an operator as `Conv`, `acme:Warp`, or `acme:Warp:fast` for an overload.
pub fn operator(node: &Node) -> String {
    qualified(&node.domain, &node.op_type, &node.overload)
}

/// Formats a function's name as [`operator`] formats the nodes that call it.
pub fn function(function: &Function) -> String {
    qualified(&function.domain, &function.name, &function.overload)
}

fn qualified(domain: &str, op_type: &str, overload: &str) -> String {
    let optional = |part: &str| (!part.is_empty()).then(|| name(part));
    let parts = [optional(canonical_domain(domain)), Some(name(op_type)), optional(overload)];
    parts.into_iter().flatten().join(":")
}

/// Formats a type as `float32[64, 3]`.
pub fn weight_type(weight: &Weight) -> String {
    format!("{}{:?}", weight.dtype(), weight.shape())
}

/// Formats a type as `sparse<float32[64, 3]>`.
pub fn sparse_type(sparse: &SparseInitializer) -> String {
    format!("sparse<{}{:?}>", sparse.values.weight.dtype(), sparse.shape)
}

/// The elements in nested lists, if there are few of them and they can be read.
pub(crate) fn small(weight: &Weight) -> Option<String> {
    if weight.len() > SMALL {
        return None;
    }
    if weight.is_empty() {
        return Some("[]".into());
    }
    let mut items = elements(&weight.tensor().ok()?)?;
    for &size in weight.shape().iter().rev() {
        items = items.chunks(size).map(|row| format!("[{}]", row.join(", "))).collect();
    }
    items.pop()
}

fn elements(tensor: &Tensor) -> Option<Vec<String>> {
    fn spelled<T: sardonyx_tensor::Element + std::fmt::Debug>(tensor: &Tensor) -> Option<Vec<String>> {
        let cast = tensor.cast(T::DTYPE).ok()?;
        Some(cast.as_slice::<T>().ok()?.iter().map(|element| format!("{element:?}")).collect())
    }
    match tensor.dtype().class() {
        TypeClass::String => {
            Some(tensor.as_strings().ok()?.iter().map(|text| string(text.as_bytes())).collect())
        }
        TypeClass::Signed => spelled::<i64>(tensor),
        TypeClass::Unsigned => spelled::<u64>(tensor),
        TypeClass::Float if tensor.dtype() == DType::F64 => spelled::<f64>(tensor),
        TypeClass::Float => spelled::<f32>(tensor),
        _ => Some(tensor.as_slice::<bool>().ok()?.iter().map(bool::to_string).collect()),
    }
}

/// Formats a string in quotes. A long string is truncated, and followed by its length.
pub fn string(bytes: &[u8]) -> String {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(SHORT)]);
    if bytes.len() <= SHORT {
        return format!("{start:?}");
    }
    format!("{:?}... ({} bytes)", start.trim_end_matches(char::REPLACEMENT_CHARACTER), bytes.len())
}

fn list<T>(items: &[T], spell: impl Fn(&T) -> String) -> String {
    let start = items.iter().take(SMALL).map(spell).join(", ");
    if items.len() <= SMALL {
        format!("[{start}]")
    } else {
        format!("[{start}, ... ({} in all)]", items.len())
    }
}

/// An attribute's value. Graphs are only named, and large tensors give their type.
pub fn value(value: &AttributeValue) -> String {
    let tensor = |weight: &Weight| small(weight).unwrap_or_else(|| weight_type(weight));
    match value {
        AttributeValue::Float(number) => format!("{number:?}"),
        AttributeValue::Int(number) => number.to_string(),
        AttributeValue::String(bytes) => string(bytes),
        AttributeValue::Tensor(stored) => tensor(&stored.weight),
        AttributeValue::SparseTensor(sparse) => sparse_type(sparse),
        AttributeValue::Graph(graph) => format!("graph {}", name(&graph.name)),
        AttributeValue::Type(ty) => ty.to_string(),
        AttributeValue::Floats(all) => list(all, |number| format!("{number:?}")),
        AttributeValue::Ints(all) => list(all, i64::to_string),
        AttributeValue::Strings(all) => list(all, |bytes| string(bytes)),
        AttributeValue::Tensors(all) => list(all, |stored| tensor(&stored.weight)),
        AttributeValue::SparseTensors(all) => list(all, sparse_type),
        AttributeValue::Graphs(all) => list(all, |graph| format!("graph {}", name(&graph.name))),
        AttributeValue::Types(all) => list(all, ToString::to_string),
        AttributeValue::Reference { name: callers, .. } => format!("@{}", name(callers)),
    }
}

/// Like [`value`], but with the name of an element type in place of its code.
pub fn attribute(node: &Node, attribute: &Attribute) -> String {
    let is_type = canonical_domain(&node.domain).is_empty()
        && matches!(attribute.name.as_str(), "to" | "dtype" | "output_dtype" | "stash_type");
    let dtype = attribute.value.as_int().filter(|_| is_type).and_then(DType::from_code);
    dtype.map_or_else(|| value(&attribute.value), |dtype| dtype.name().to_owned())
}
