//! Operators with subgraphs, and those on optionals. Their subgraphs are in the target opset already.

use super::{Change, Rewrite, down, up};
use crate::prelude::*;
use crate::wiring::splice;

pub(super) const CHANGES: &[Change] = &[
    up(9, "Scan", scan_each_of_batch),
    down(9, "Scan", scan_as_batch_of_one),
    down(11, "Scan", |cx| {
        let is_negative = |name| cx.list(name).is_some_and(|axes| axes.iter().any(|&axis| axis < 0));
        if is_negative("scan_input_axes") || is_negative("scan_output_axes") {
            cx.lacks("negative axes")
        } else {
            Ok(())
        }
    }),
    down(14, "Identity", |cx| {
        let Some(Ok(item)) = cx.fact(&cx.input(0)).filter(|_| is_plain(cx)).map(Fact::item) else {
            return Ok(());
        };
        let longer = op!(cx, SequenceInsert(cx.input(0), Tensor::zeros(item.dtype, &[])?))?;
        let same = op!(cx, SequenceErase(longer))?;
        cx.give([same])
    }),
    down(17, "SequenceMap", map_as_loop),
    down(18, "OptionalGetElement", |cx| if is_plain(cx) { cx.give([cx.input(0)]) } else { Ok(()) }),
    down(18, "OptionalHasElement", |cx| {
        if cx.node.input(0).is_some() && !is_plain(cx) {
            return Ok(());
        }
        let has_element = Tensor::scalar(cx.node.input(0).is_some());
        let answer = cx.constant(has_element);
        cx.give([answer])
    }),
];

/// Whether the input is known not to be an optional.
fn is_plain(cx: &Rewrite) -> bool {
    cx.fact(&cx.input(0)).is_some_and(|fact| !matches!(fact.to_type().kind, TypeKind::Optional(_)))
}

fn facts(cx: &Rewrite, names: &[String]) -> Result<Vec<Fact>> {
    let fact = |name: &String| {
        cx.fact(name)
            .map(Fact::portable)
            .ok_or_else(|| err!(Unsupported, "the type of {name:?} is not known"))
    };
    names.iter().map(fact).collect()
}

/// The first version has a batch axis, which becomes that of a Scan around it.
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
    let attributes = vec![
        Attribute::new("body", body.into()),
        Attribute::new("num_scan_inputs", (batches.len() as i64).into()),
    ];
    let outputs = cx.write("Scan", batches.iter().map(ToArg::to_arg).collect(), attributes, count)?;
    cx.give(outputs)
}

fn scan_as_batch_of_one(cx: &mut Rewrite) -> Result<()> {
    for name in ["scan_input_axes", "scan_output_axes", "scan_output_directions"] {
        if cx.list(name).is_some_and(|values| values.iter().any(|&value| value != 0)) {
            return cx.lacks(name);
        }
        cx.remove(name);
    }
    cx.node
        .remove_attribute("scan_input_directions")
        .into_iter()
        .for_each(|directions| cx.set("directions", directions));
    let batches = cx.node.inputs.clone().into_iter().map(|input| op!(cx, Unsqueeze(input, [0])));
    let inputs = [Ok(String::new())].into_iter().chain(batches).collect::<Result<_>>()?;
    cx.node.inputs = inputs;
    let outputs =
        cx.emit()?.into_iter().map(|output| op!(cx, Squeeze(output, [0]))).collect::<Result<Vec<_>>>()?;
    cx.give(outputs)
}

fn map_as_loop(cx: &mut Rewrite) -> Result<()> {
    let Some(AttributeValue::Graph(mapping)) = cx.node.attribute("body").cloned() else {
        bail!(Invalid, "it has no body")
    };
    let (inputs, outputs) = (cx.node.inputs.clone(), cx.node.outputs.clone());
    let (given, results) = (facts(cx, &inputs)?, facts(cx, &outputs)?);
    let mut operands = vec![op!(cx, SequenceLength(cx.input(0)))?.to_arg(), Tensor::scalar(true).to_arg()];
    let mut types = [DType::I64, DType::Bool]
        .map(|dtype| Fact::tensor(dtype, Some(Default::default())).to_type())
        .to_vec();
    for result in &results {
        let dtype = result.item()?.dtype;
        let empty = cx.write("SequenceEmpty", Vec::new(), vec![Attribute::new("dtype", dtype.into())], 1)?;
        operands.push(empty[0].to_arg());
        types.push(Fact::sequence_of(&Fact::tensor(dtype, None)).to_type());
    }
    let body = cx.write_subgraph(&types, |to, carried| {
        let item = |(input, fact): (&String, &Fact)| match fact.container {
            Some(_) => op!(to, SequenceAt(input, carried[0])),
            None => Ok(input.clone()),
        };
        let items = inputs.iter().zip(&given).map(item).collect::<Result<Vec<_>>>()?;
        let mapped: Vec<_> = outputs.iter().map(|_| to.fresh_name("item")).collect();
        let part = splice(*mapping, &items, &mapped, &mut to.names);
        to.include(part)?;
        let grown =
            carried[2..].iter().zip(&mapped).map(|(sequence, item)| op!(to, SequenceInsert(sequence, item)));
        [Ok(carried[1].clone())].into_iter().chain(grown).collect()
    })?;
    let sequences = cx.write("Loop", operands, vec![Attribute::new("body", body.into())], outputs.len())?;
    cx.give(sequences)
}
