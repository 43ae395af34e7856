//! Nodes that do nothing, and pairs that one node can do.

use super::{Match, layers, shapes};
use crate::prelude::*;

type Pattern = fn(&mut Match) -> Result<Option<String>>;

/// Writes a simpler way to the node's first output, if there is one.
pub(super) fn merge(found: &mut Match) -> Result<Option<String>> {
    if !canonical_domain(&found.node.domain).is_empty() || found.node.output(0).is_none() {
        return Ok(None);
    }
    let patterns: &[Pattern] = match found.node.op_type.as_str() {
        "Transpose" => &[transposes, shapes::reshapes],
        "Cast" => &[casts],
        "Slice" => &[slices],
        "Relu" | "Abs" | "Ceil" | "Floor" | "Round" | "Sign" => &[repeated],
        "Neg" | "Not" => &[undone],
        "Where" => &[decided],
        "Concat" => &[concats],
        "Reshape" => &[shapes::constant_target, shapes::reshapes],
        "Flatten" | "Squeeze" | "Unsqueeze" => &[shapes::reshapes],
        "Add" => &[neutral, layers::bias, layers::scale_and_bias, layers::gemm],
        "Mul" => &[neutral, layers::scale],
        "Sub" | "Div" | "Pow" => &[neutral],
        "BatchNormalization" => &[layers::batch_norm],
        "Conv" => &[layers::padding],
        "Gemm" => &[layers::transposed_factors],
        _ => &[],
    };
    patterns.iter().chain(&[shapes::measure as _]).find_map(|pattern| pattern(found).transpose()).transpose()
}

pub(super) fn list<'a>(node: &'a Node, name: &str) -> Option<&'a [i64]> {
    node.attribute(name)?.as_ints()
}

pub(super) fn permutation(found: &Match, node: &Node) -> Option<Vec<i64>> {
    let reversed = || Some(signed((0..found.to.rank(node.input(0)?).ok()?).rev()));
    list(node, "perm").map(<[i64]>::to_vec).or_else(reversed)
}

/// Element-wise operators of one input, which a transposition passes through.
const POINTWISE: &[&str] = &[
    "Abs",
    "Cast",
    "Elu",
    "Erf",
    "Exp",
    "Gelu",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "Log",
    "Neg",
    "Relu",
    "Sigmoid",
    "Softplus",
    "Sqrt",
    "Tanh",
];

fn transposes(found: &mut Match) -> Result<Option<String>> {
    let between = found.sole_source(0, POINTWISE);
    let first = match &between {
        Some(between) => {
            Match { to: found.to, node: between, earlier: found.earlier }.source(0, &["Transpose"])
        }
        None => found.source(0, &["Transpose"]),
    };
    let Some(first) = first else { return Ok(None) };
    let (Some(inner), Some(outer), Some(x)) =
        (permutation(found, &first), permutation(found, found.node), first.input(0))
    else {
        return Ok(None);
    };
    let both: Option<Vec<i64>> =
        outer.iter().map(|&axis| inner.get(usize::try_from(axis).ok()?).copied()).collect();
    let Some(both) = both.filter(|both| both.len() == inner.len()) else { return Ok(None) };
    let x = match between {
        Some(between) => found.add(Node { inputs: vec![x.into()], ..between })?.unwrap_or_default(),
        None => x.into(),
    };
    if both == signed(0..both.len()) {
        Ok(Some(x))
    } else {
        op!(found.to, Transpose(x; perm = both)).map(Some)
    }
}

/// A cast that loses nothing need not come before another.
fn casts(found: &mut Match) -> Result<Option<String>> {
    use DType::*;
    let Some(first) = found.source(0, &["Cast"]) else { return Ok(None) };
    let x = first.input(0).unwrap_or_default();
    let (Ok(from), Ok(through), Ok(to)) =
        (found.to.dtype(x), found.to.dtype(&first.outputs[0]), found.to.dtype(&found.node.outputs[0]))
    else {
        return Ok(None);
    };
    let is_exact = matches!(
        (from, through),
        (F16 | BF16, F32 | F64)
            | (F32, F64)
            | (I8 | U8 | I16 | U16, I32 | I64)
            | (I32 | U32, I64)
            | (Bool, U8 | I8 | I32 | I64 | F16 | F32 | F64)
    );
    // The digits of a string depend on the type that it is made from.
    if is_exact && to != String {
        found.add(Node { inputs: vec![x.into()], ..found.node.clone() })
    } else {
        Ok(None)
    }
}

/// Two slices on different axes.
fn slices(found: &mut Match) -> Result<Option<String>> {
    let Some(first) = found.sole_source(0, &["Slice"]) else { return Ok(None) };
    let (x, rewriter) = (first.input(0).unwrap_or_default(), &*found.to);
    let bounds = |node: &Node| -> Option<[Vec<i64>; 4]> {
        let (starts, ends) = (rewriter.ints(node.input(1)?).ok()?, rewriter.ints(node.input(2)?).ok()?);
        let optional =
            |input, default| node.input(input).map_or(Some(default), |name| rewriter.ints(name).ok());
        let axes =
            sardonyx_ir::resolve_axes(&optional(3, signed(0..starts.len()))?, rewriter.rank(x).ok()?).ok()?;
        let steps = optional(4, vec![1; starts.len()])?;
        Some([starts, ends, signed(axes), steps])
    };
    let (Some(inner), Some(outer)) = (bounds(&first), bounds(found.node)) else { return Ok(None) };
    if inner[2].iter().any(|axis| outer[2].contains(axis)) {
        return Ok(None);
    }
    let [starts, ends, axes, steps] = [0, 1, 2, 3].map(|part| [&inner[part][..], &outer[part][..]].concat());
    op!(found.to, Slice(x, starts, ends, axes, steps)).map(Some)
}

fn repeated(found: &mut Match) -> Result<Option<String>> {
    Ok(found.source(0, &[&found.node.op_type]).and_then(|first| first.output(0).map(String::from)))
}

fn undone(found: &mut Match) -> Result<Option<String>> {
    Ok(found.source(0, &[&found.node.op_type]).and_then(|first| first.input(0).map(String::from)))
}

/// Whether every element of a small constant is this number. The zeros of floats differ in their signs.
pub(super) fn is_all(rewriter: &GraphRewriter, name: &str, number: f64) -> bool {
    let weight = rewriter
        .fact(name)
        .and_then(Fact::weight)
        .filter(|weight| (1..=1 << 16).contains(&weight.len()) && weight.dtype() != DType::String);
    let numbers = weight.and_then(|weight| weight.tensor().ok()?.cast(DType::F64).ok());
    let is_signed = weight.is_some_and(|weight| weight.dtype().is_float());
    let is_equal = |each: &f64| if is_signed { each.total_cmp(&number).is_eq() } else { *each == number };
    numbers.is_some_and(|numbers| numbers.as_slice::<f64>().is_ok_and(|all| all.iter().all(is_equal)))
}

/// An input, if the output has its shape and type.
fn as_output(found: &Match, input: usize) -> Option<String> {
    let (name, output) = (found.node.input(input)?, found.node.output(0)?);
    let is_alike = found.to.dims(name).ok()? == found.to.dims(output).ok()?
        && found.to.dtype(name) == found.to.dtype(output);
    is_alike.then(|| name.into())
}

fn neutral(found: &mut Match) -> Result<Option<String>> {
    let node = found.node;
    let number = match node.op_type.as_str() {
        // Adding +0 turns -0 into +0.
        "Add" => -0.0,
        "Sub" => 0.0,
        _ => 1.0,
    };
    let sides: &[usize] = if node.is("Add") || node.is("Mul") { &[0, 1] } else { &[0] };
    let is_neutral = |side: usize| node.input(side).is_some_and(|name| is_all(found.to, name, number));
    Ok(sides.iter().find_map(|&side| as_output(found, side).filter(|_| is_neutral(1 - side))))
}

fn decided(found: &mut Match) -> Result<Option<String>> {
    let condition = found.node.input(0).unwrap_or_default();
    if let Some(kept) = [(1.0, 1), (0.0, 2)]
        .into_iter()
        .find_map(|(truth, side)| as_output(found, side).filter(|_| is_all(found.to, condition, truth)))
    {
        return Ok(Some(kept));
    }
    match (found.sole_source(0, &["Not"]), &found.node.inputs[..]) {
        (Some(not), [_, yes, no]) => {
            op!(found.to, Where(not.input(0).unwrap_or_default(), no, yes)).map(Some)
        }
        _ => Ok(None),
    }
}

/// Without the parts that are empty, and with the parts of those that are joined on the same axis.
fn concats(found: &mut Match) -> Result<Option<String>> {
    let (node, mut parts) = (found.node, Vec::new());
    let axis = node.attribute("axis").and_then(AttributeValue::as_int).unwrap_or(1);
    for (index, name) in node.inputs.iter().enumerate() {
        let length =
            found.to.dims(name).and_then(|shape| Ok(shape[resolve_axis(axis, shape.len())?].clone()));
        match found
            .sole_source(index, &["Concat"])
            .filter(|inner| inner.attribute("axis") == node.attribute("axis"))
        {
            Some(inner) => parts.extend(inner.inputs),
            None if length == Ok(Dim::ZERO) => {}
            None => parts.push(name.clone()),
        }
    }
    match &parts[..] {
        [only] => Ok(Some(only.clone())),
        _ if parts.is_empty() || parts == node.inputs => Ok(None),
        _ => found.add(Node { inputs: parts, ..node.clone() }),
    }
}
