//! Type checks for a connection, and the Cast, Squeeze, Unsqueeze or size guard that is inserted into it.

use sardonyx_graph::{Axis, TensorType};

use super::connect::Link;
use crate::prelude::*;
use crate::wiring::{Renaming, rename};

/// The nodes that convert an output to the type and shape that an input takes.
#[derive(Default, PartialEq)]
pub struct Bridge {
    cast: Option<DType>,
    /// `Squeeze` or `Unsqueeze`, and its axes.
    axes: Option<(&'static str, Vec<i64>)>,
    /// The input's static axes that are fed by a dynamic axis, with their sizes.
    guards: Vec<(usize, usize)>,
}

pub fn bridge(parts: &[Model], link: &Link, is_allowed: bool) -> Result<Bridge> {
    let mut bridge = conversion(parts, link, is_allowed)?;
    let [given, wanted] = [link.from, link.to].map(|port| port.of(parts).axes());
    let mut is_fixed: Vec<bool> = given.iter().map(|axis| axis.fixed().is_some()).collect();
    match &bridge.axes {
        Some(("Unsqueeze", axes)) => axes.iter().for_each(|&axis| is_fixed.insert(axis as usize, true)),
        Some((_, axes)) => axes.iter().rev().for_each(|&axis| _ = is_fixed.remove(axis as usize)),
        None => {}
    }
    let open = wanted.iter().enumerate().filter(|(axis, _)| is_fixed.get(*axis) != Some(&true));
    bridge.guards = open.filter_map(|(axis, size)| Some((axis, size.fixed()?))).collect();
    Ok(bridge)
}

fn conversion(parts: &[Model], link: &Link, is_allowed: bool) -> Result<Bridge> {
    let (Some(given), Some(wanted)) = (&link.from.of(parts).ty, &link.to.of(parts).ty) else {
        return Ok(Bridge::default());
    };
    let Some(difference) = difference(given, wanted) else { return Ok(Bridge::default()) };
    let (from, to) = (&link.from.of(parts).name, &link.to.of(parts).name);
    let error = err!(Input, "cannot connect {from:?} to {to:?}: their {difference} differ")
        .with_detail(link.from.describe(parts))
        .with_detail(link.to.describe(parts));
    match given.as_tensor().zip(wanted.as_tensor()).and_then(|(given, wanted)| span(given, wanted)) {
        Some(bridge) if is_allowed => Ok(bridge),
        Some(_) => Err(error.with_hint(
            "`--bridge` (`bridge=True` in Python) inserts the Cast or the axes of size 1 that this needs",
        )),
        None => Err(error),
    }
}

/// What differs, if a value of type `given` cannot feed an input of type `wanted`.
pub fn difference(given: &Type, wanted: &Type) -> Option<&'static str> {
    use TypeKind::*;
    match (&given.kind, &wanted.kind) {
        (Tensor(given), Tensor(wanted)) => match given.shape.as_ref().zip(wanted.shape.as_ref()) {
            _ if given.dtype.zip(wanted.dtype).is_some_and(|(a, b)| a != b) => Some("element types"),
            Some((given, wanted)) if given.len() != wanted.len() => Some("ranks"),
            Some((given, wanted)) if !fit(given, wanted) => Some("sizes"),
            _ => None,
        },
        (Sequence(given), Sequence(wanted)) | (Optional(given), Optional(wanted)) => {
            difference(given, wanted)
        }
        (Map { key: a, value: given }, Map { key: b, value: wanted }) if a == b => difference(given, wanted),
        (Unspecified, _) | (_, Unspecified) => None,
        (given, wanted) => (given != wanted).then_some("types"),
    }
}

fn fit<'a>(given: impl IntoIterator<Item = &'a Axis>, wanted: &[Axis]) -> bool {
    std::iter::zip(given, wanted)
        .all(|(given, wanted)| given.fixed().zip(wanted.fixed()).is_none_or(|(a, b)| a == b))
}

fn span(given: &TensorType, wanted: &TensorType) -> Option<Bridge> {
    let cast = wanted.dtype.filter(|&dtype| given.dtype.is_some_and(|own| own != dtype));
    let axes = match given.shape.as_ref().zip(wanted.shape.as_ref()) {
        Some((given, wanted)) if given.len() < wanted.len() => {
            Some(("Unsqueeze", spare_axes(wanted, given, |axis| axis.fixed().is_none_or(|size| size == 1))?))
        }
        Some((given, wanted)) if given.len() > wanted.len() => {
            Some(("Squeeze", spare_axes(given, wanted, |axis| axis.fixed() == Some(1))?))
        }
        Some((given, wanted)) if !fit(given, wanted) => return None,
        _ => None,
    };
    Some(Bridge { cast, axes, guards: Vec::new() })
}

/// The axes to drop from `long` so that it fits `short`. Prefers axes fixed at 1, and leading axes.
fn spare_axes(long: &[Axis], short: &[Axis], may_be_one: impl Fn(&Axis) -> bool) -> Option<Vec<i64>> {
    if long.len() > 16 {
        return None;
    }
    let axes_in = |set: u32| (0..long.len()).filter(move |axis| set >> axis & 1 == 1);
    let sets = (0..1u32 << long.len()).filter(|set| set.count_ones() as usize == long.len() - short.len());
    let possible = sets.filter(|&set| {
        axes_in(set).all(|axis| may_be_one(&long[axis])) && fit(axes_in(!set).map(|axis| &long[axis]), short)
    });
    // Among several choices, prefer the one that pairs the most axes of equal size.
    let unlike =
        |set: u32| axes_in(!set).zip(short).filter(|&(axis, other)| long[axis].size != other.size).count();
    let dynamic = |set: u32| axes_in(set).filter(|&axis| long[axis].fixed().is_none()).count();
    possible.min_by_key(|&set| (dynamic(set), unlike(set), set)).map(|set| signed(axes_in(set)))
}

/// Feeds a graph's former inputs from earlier models. Each joint is `[source value, input]` with its bridge.
pub fn join(graph: &mut Graph, joints: &[(&[String; 2], &Bridge)], opset: Option<i64>, names: &mut Names) {
    let (mut nodes, mut renaming) = (Vec::new(), Renaming::new());
    for &([from, to], bridge) in joints {
        graph.retain_weights(|default| default != to);
        graph.value_infos.retain(|info| info.name != *to);
        let mut steps = Vec::new();
        if let Some(dtype) = bridge.cast {
            steps.push(Node::new("Cast", Vec::new(), Vec::new()).with_attribute("to", dtype));
        }
        let mut with_list = |op_type: &str, name: &str, list: Vec<i64>| {
            let mut node = Node::new(op_type, Vec::new(), Vec::new());
            if opset < Some(13) {
                node.set_attribute(name, list);
            } else {
                node.inputs.push(names.fresh(&format!("{to}/{name}")));
                graph.initializers.push(Initializer::new(&node.inputs[0], Tensor::vector(list)));
            }
            node
        };
        steps.extend(bridge.axes.iter().map(|(op_type, axes)| with_list(op_type, "axes", axes.clone())));
        // The later model may rely on the static size. A Split into one part asserts it at run time.
        for &(axis, size) in bridge.guards.iter().filter(|_| opset.is_some()) {
            let guard = with_list("Split", "split", vec![size as i64]).with_attribute("axis", axis as i64);
            steps.push(Node { name: format!("{to} needs size {size} on axis {axis}"), ..guard });
        }
        if steps.is_empty() && graph.outputs.iter().any(|output| output.name == *to) {
            steps.push(Node::new("Identity", Vec::new(), Vec::new()));
        }
        let (mut value, count) = (from.clone(), steps.len());
        for (index, mut step) in steps.into_iter().enumerate() {
            let output = if index + 1 == count { to.clone() } else { names.fresh(to) };
            step.inputs.insert(0, std::mem::replace(&mut value, output.clone()));
            step.outputs.push(output);
            nodes.push(step);
        }
        renaming.extend((count == 0).then(|| (to.clone(), value)));
    }
    rename(graph, &renaming);
    graph.nodes.splice(..0, nodes);
}
