//! Scan's gradient: a Scan in the other direction.

use sardonyx_graph::ValueInfo;

use crate::control::gradient::{body, captures_requiring_grad};
use crate::prelude::*;

fn state_count(node: &Node) -> Result<usize> {
    let scanned = node
        .attribute("num_scan_inputs")
        .and_then(AttributeValue::as_int)
        .and_then(|count| usize::try_from(count).ok());
    let count = scanned.and_then(|count| node.inputs.len().checked_sub(count));
    count
        .filter(|&count| count <= node.outputs.len())
        .ok_or_else(|| err!(Invalid, "its num_scan_inputs does not fit its inputs"))
}

/// Appends scan outputs that save the states at the start of each iteration, for the backward pass.
pub fn keep_states(to: &mut dyn Writer, node: &mut Node) -> Result<()> {
    let count = state_count(node)?;
    for graph in node.subgraphs_mut() {
        for state in graph.inputs.iter().take(count).cloned().collect::<Vec<_>>() {
            let name = to.fresh_name("state_before");
            graph.nodes.push(Node::identity(state.name, &name));
            graph.outputs.push(ValueInfo::new(name, state.ty));
        }
    }
    node.outputs.extend((0..count).map(|_| to.fresh_name("states")));
    for name in ["scan_output_axes", "scan_output_directions"] {
        if let Some(list) =
            node.attribute(name).and_then(AttributeValue::as_ints).filter(|list| !list.is_empty())
        {
            node.set_attribute(name, [list, &vec![0; count]].concat());
        }
    }
    Ok(())
}

/// A scan input or scan output.
struct Sequence {
    name: String,
    axis: i64,
    is_backwards: bool,
}

/// Emits a reversed Scan, whose states are the forward states' gradients and the implicit inputs' gradient sums.
pub fn backward(cx: &mut Backward) -> Result<()> {
    let (node, captures, states) = (cx.node, captures_requiring_grad(cx), state_count(cx.node)?);
    let (graph, own_outputs) = (body(node, "body")?, node.outputs.len() - states);
    let sequence = |cx: &Backward, name: &str, side: &str, index: usize| {
        let setting = |what: &str| {
            let listed = NodeReader::in_graph(&**cx, node)
                .and_then(|mut node| node.ints(&format!("scan_{side}_{what}")));
            listed.ok().flatten().and_then(|all| all.get(index).copied()).unwrap_or(0)
        };
        Sequence { name: name.into(), axis: setting("axes"), is_backwards: setting("directions") == 0 }
    };
    // The backward Scan's scan inputs: the forward body's inputs, then the gradients of the forward scan outputs.
    let saved = node.outputs[own_outputs..].iter().map(|name| Sequence {
        name: name.clone(),
        axis: 0,
        is_backwards: true,
    });
    let mut read: Vec<Sequence> = saved.collect();
    read.extend(
        node.inputs[states..].iter().enumerate().map(|(index, name)| sequence(cx, name, "input", index)),
    );
    let seeded: Vec<usize> =
        (states..node.outputs.len()).filter(|&output| cx.nonzero_output_grad(output).is_some()).collect();
    for &output in &seeded {
        let gradient = cx.output_grad(output)?;
        read.push(sequence(cx, &gradient, "output", output - states));
    }
    let carried: Vec<usize> =
        (0..states).filter(|&state| cx.dtype(cx.input(state)).is_ok_and(DType::is_float)).collect();
    let scanned: Vec<usize> = (states..node.inputs.len()).filter(|&input| cx.needs_grad(input)).collect();

    let mut inputs = carried.iter().map(|&state| cx.output_grad(state)).collect::<Result<Vec<_>>>()?;
    for name in &captures {
        // A 16-bit sum would stop growing after a few thousand iterations.
        let (zeros, dtype) = (cx.zeros_like(name)?, cx.dtype(name)?);
        inputs.push(cx.cast(&zeros, if dtype.is_half() { DType::F32 } else { dtype })?);
    }
    let sums = inputs.len();
    inputs.extend(read.iter().map(|sequence| sequence.name.clone()));
    let mut types = Vec::new();
    for (index, name) in inputs.iter().enumerate() {
        let mut shape = cx.dims(name)?;
        if let Some(sequence) = index.checked_sub(sums).map(|index| &read[index]) {
            shape.remove(resolve_axis(sequence.axis, shape.len())?);
        }
        types.push(Fact::tensor(cx.dtype(name)?, Some(shape)).portable());
    }

    let backward = cx.subgraph(&types, &mut |to, names| {
        let (own, rows) = names[sums..].split_at(node.inputs.len());
        let mut seeds = vec![None; node.outputs.len()];
        let given = carried.iter().zip(names).chain(seeded.iter().zip(rows));
        given.for_each(|(&output, name)| seeds[output] = Some(name.clone()));
        let of = |inputs: &[usize]| inputs.iter().map(|&input| own[input].as_str()).collect::<Vec<_>>();
        let mut gradients =
            to.differentiate(graph, own, &seeds, &[of(&carried), captures.clone(), of(&scanned)].concat())?;
        for index in carried.len()..sums {
            let dtype = to.dtype(&names[index])?;
            gradients[index] = op!(to, Add(names[index], to.cast(&gradients[index], dtype)?))?;
        }
        Ok(gradients)
    })?;
    let mut attributes = vec![
        Attribute::new("body", backward.into()),
        Attribute::new("num_scan_inputs", (read.len() as i64).into()),
    ];
    let made: Vec<&Sequence> = scanned.iter().map(|&input| &read[input]).collect();
    for (side, sequences) in
        [("input", read.iter().collect()), ("output", made)].into_iter().filter(|(_, all)| !all.is_empty())
    {
        let (axes, directions): (Vec<i64>, Vec<i64>) =
            sequences.iter().map(|each| (each.axis, i64::from(each.is_backwards))).unzip();
        attributes.push(Attribute::new(format!("scan_{side}_axes"), axes.into()));
        attributes.push(Attribute::new(format!("scan_{side}_directions"), directions.into()));
    }
    let results =
        cx.write("Scan", inputs.iter().map(ToArg::to_arg).collect(), attributes, sums + scanned.len())?;

    for (&input, result) in carried.iter().zip(&results).chain(scanned.iter().zip(&results[sums..])) {
        cx.set_grad(input, |cx| cx.reshape_like_input(result, input))?;
    }
    for (name, total) in captures.iter().zip(&results[carried.len()..]) {
        let (total, dtype) = (cx.reshape_like(total, name)?, cx.dtype(name)?);
        let term = cx.cast(&total, dtype)?;
        cx.add_grad(name, term);
    }
    Ok(())
}
