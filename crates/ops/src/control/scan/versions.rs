//! Scan's version adapters.

use crate::control::facts;
use crate::prelude::*;

pub const ADAPTERS: &[Adapter] = &[
    up(9, scan_each_of_batch),
    down(9, scan_as_batch_of_one),
    down(11, |cx| {
        let is_negative = |name| cx.list(name).is_some_and(|axes| axes.iter().any(|&axis| axis < 0));
        if is_negative("scan_input_axes") || is_negative("scan_output_axes") {
            cx.lacks("negative axes")
        } else {
            Ok(())
        }
    }),
];

/// Scan-8 has a batch axis, so it becomes an outer Scan over the batch around an inner Scan.
fn scan_each_of_batch(cx: &mut Rewrite) -> Result<()> {
    if cx.node.input(0).is_some() || cx.node.inputs.is_empty() {
        return cx.lacks("sequence_lens");
    }
    let batches = cx.node.inputs[1..].to_vec();
    let mut items = facts(cx, &batches)?;
    items.iter_mut().flat_map(|item| &mut item.shape).for_each(|shape| _ = shape.drain(..shape.len().min(1)));
    let mut attributes = cx.node.attributes.clone();
    attributes.iter_mut().filter(|attribute| attribute.name == "directions").for_each(|attribute| {
        attribute.name = "scan_input_directions".into();
    });
    let count = cx.node.outputs.len();
    let body = cx.subgraph(&items, &mut |to, items| {
        to.write("Scan", items.iter().map(ToArg::to_arg).collect(), attributes.clone(), count)
    })?;
    let outputs = op!(cx, Scan(..batches; body = body, num_scan_inputs = batches.len() as i64) => count)?;
    cx.replace_with(outputs)
}

fn scan_as_batch_of_one(cx: &mut Rewrite) -> Result<()> {
    for name in ["scan_input_axes", "scan_output_axes", "scan_output_directions"] {
        if cx.list(name).is_some_and(|values| values.iter().any(|&value| value != 0)) {
            return cx.lacks(name);
        }
        cx.remove(name);
    }
    if let Some(directions) = cx.node.remove_attribute("scan_input_directions") {
        cx.set("directions", directions);
    }
    let batches = cx.node.inputs.clone().into_iter().map(|input| op!(cx, Unsqueeze(input, [0])));
    let inputs = [Ok(String::new())].into_iter().chain(batches).collect::<Result<_>>()?;
    cx.node.inputs = inputs;
    let outputs =
        cx.emit()?.into_iter().map(|output| op!(cx, Squeeze(output, [0]))).collect::<Result<Vec<_>>>()?;
    cx.replace_with(outputs)
}
