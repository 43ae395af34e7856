//! If and Scan. The gradient of each is another of its kind, whose body computes the first one's again.

use super::Rule;
use crate::grad::backward::{Backward, filled};
use crate::grad::tape::Tape;
use crate::prelude::*;

pub fn rule(op_type: &str) -> Option<Rule> {
    Some(match op_type {
        "If" => branch,
        "Scan" => scan,
        _ => return None,
    })
}

fn body<'a>(node: &'a Node, name: &str) -> Result<&'a Graph> {
    let graph = node.attribute(name).and_then(|value| value.graphs().first());
    let graph = graph.ok_or_else(|| err!(Invalid, "it lacks the attribute {name:?}"))?;
    let draws = |node: &&Node| {
        ["Random", "Bernoulli", "Multinomial"].iter().any(|name| node.op_type.starts_with(name))
            || (node.is("Dropout") && node.input(2).is_some())
    };
    match graph.all_nodes().find(draws) {
        Some(random) => bail!(Unsupported, "{random} inside it would draw other numbers for the gradient"),
        None => Ok(graph),
    }
}

/// The outer values that its bodies use, and that vary.
fn varying_captures<'a>(r: &Backward<'a>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    r.node.captures().into_iter().filter(|name| r.varies(name) && seen.insert(*name)).collect()
}

/// Plays a body, and gives its gradients by `wrt`, from those of its outputs.
fn through(
    to: &mut GraphRewriter,
    graph: &Graph,
    inputs: &[String],
    seeds: &[Option<String>],
    wrt: &[&str],
) -> Result<Vec<String>> {
    let mut tape = Tape::new(wrt.iter().copied());
    let outputs = tape.play(to, graph, inputs)?;
    let seeds = outputs.into_iter().zip(seeds).filter_map(|(output, seed)| Some((output, seed.clone()?)));
    let gradients = tape.reverse(to, seeds, wrt)?;
    gradients
        .into_iter()
        .zip(wrt)
        .map(|(found, name)| found.map_or_else(|| filled(to, name, 0.0), Ok))
        .collect()
}

fn branch(r: &mut Backward) -> Result<()> {
    let (node, wrt) = (r.node, varying_captures(r));
    let seeds: Vec<_> = (0..node.outputs.len()).map(|output| r.reached(output)).collect();
    let mut attributes = Vec::new();
    for name in ["then_branch", "else_branch"] {
        let graph = r.write_subgraph(&[], |to, _| through(to, body(node, name)?, &[], &seeds, &wrt))?;
        attributes.push(Attribute::new(name, graph.into()));
    }
    let condition = r.input(0).to_arg();
    let gradients = r.write("If", vec![condition], attributes, wrt.len())?;
    wrt.into_iter()
        .zip(gradients)
        .try_for_each(|(name, term)| r.shaped_like(&term, name).map(|term| r.give_to(name, term)))
}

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

/// Makes a Scan also give, last, the states with which each turn began.
pub fn keep_states(to: &mut GraphRewriter, node: &mut Node) -> Result<()> {
    let count = state_count(node)?;
    for graph in node.subgraphs_mut() {
        for state in graph.inputs.iter().take(count).cloned().collect::<Vec<_>>() {
            let name = to.names.fresh(&format!("{}_before", state.name));
            graph.nodes.push(Node::identity(state.name, &name));
            graph.outputs.push(ValueInfo::new(name, state.ty));
        }
    }
    node.outputs.extend((0..count).map(|_| to.names.fresh("states")));
    for name in ["scan_output_axes", "scan_output_directions"] {
        if let Some(list) =
            node.attribute(name).and_then(AttributeValue::as_ints).filter(|list| !list.is_empty())
        {
            node.set_attribute(name, [list, &vec![0; count]].concat());
        }
    }
    Ok(())
}

/// A sequence that a Scan goes along, or makes.
struct Sequence {
    name: String,
    axis: i64,
    is_backwards: bool,
}

/// Its states are the gradients of the first one's, and the sums for the outer values. It goes the other way.
fn scan(r: &mut Backward) -> Result<()> {
    let (node, captures, states) = (r.node, varying_captures(r), state_count(r.node)?);
    let (graph, own_outputs) = (body(node, "body")?, node.outputs.len() - states);
    let sequence = |r: &Backward, name: &str, side: &str, index: usize| {
        let setting =
            |what: &str| r.list(&format!("scan_{side}_{what}"), 0, 0).get(index).copied().unwrap_or(0);
        Sequence { name: name.into(), axis: setting("axes"), is_backwards: setting("directions") == 0 }
    };
    // What it reads: the body's inputs, and then the gradients of the rows that the body gives.
    let saved = node.outputs[own_outputs..].iter().map(|name| Sequence {
        name: name.clone(),
        axis: 0,
        is_backwards: true,
    });
    let mut read: Vec<Sequence> = saved.collect();
    read.extend(
        node.inputs[states..].iter().enumerate().map(|(index, name)| sequence(r, name, "input", index)),
    );
    let seeded: Vec<usize> =
        (states..node.outputs.len()).filter(|&output| r.reached(output).is_some()).collect();
    for &output in &seeded {
        let gradient = r.gradient(output)?;
        read.push(sequence(r, &gradient, "output", output - states));
    }
    let carried: Vec<usize> =
        (0..states).filter(|&state| r.dtype(r.input(state)).is_ok_and(DType::is_float)).collect();
    let scanned: Vec<usize> = (states..node.inputs.len()).filter(|&input| r.wants(input)).collect();

    let mut inputs = carried.iter().map(|&state| r.gradient(state)).collect::<Result<Vec<_>>>()?;
    for name in &captures {
        // A 16-bit sum would stop growing after a few thousand turns.
        let (zeros, dtype) = (r.zeros(name)?, r.dtype(name)?);
        inputs.push(r.cast(&zeros, if dtype.is_half() { DType::F32 } else { dtype })?);
    }
    let sums = inputs.len();
    inputs.extend(read.iter().map(|sequence| sequence.name.clone()));
    let mut types = Vec::new();
    for (index, name) in inputs.iter().enumerate() {
        let mut shape = r.dims(name)?;
        if let Some(sequence) = index.checked_sub(sums).map(|index| &read[index]) {
            shape.remove(resolve_axis(sequence.axis, shape.len())?);
        }
        types.push(Fact::tensor(r.dtype(name)?, Some(shape)).portable().to_type());
    }

    let backward = r.write_subgraph(&types, |to, names| {
        let (own, rows) = names[sums..].split_at(node.inputs.len());
        let mut seeds = vec![None; node.outputs.len()];
        let given = carried.iter().zip(names).chain(seeded.iter().zip(rows));
        given.for_each(|(&output, name)| seeds[output] = Some(name.clone()));
        let of = |inputs: &[usize]| inputs.iter().map(|&input| own[input].as_str()).collect::<Vec<_>>();
        let mut gradients =
            through(to, graph, own, &seeds, &[of(&carried), captures.clone(), of(&scanned)].concat())?;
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
        r.write("Scan", inputs.iter().map(ToArg::to_arg).collect(), attributes, sums + scanned.len())?;

    for (&input, result) in carried.iter().zip(&results).chain(scanned.iter().zip(&results[sums..])) {
        r.give(input, |r| r.shaped_like(result, r.input(input)))?;
    }
    for (name, total) in captures.iter().zip(&results[carried.len()..]) {
        let (total, dtype) = (r.shaped_like(total, name)?, r.dtype(name)?);
        let term = r.cast(&total, dtype)?;
        r.give_to(name, term);
    }
    Ok(())
}
