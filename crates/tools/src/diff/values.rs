//! Runs both models, and compares what they compute on the way.

use std::collections::{HashMap, HashSet};
use std::iter::zip;

use itertools::Itertools;
use sardonyx_render::words;
use sardonyx_tensor::{DType, Result, Value};

use super::body::Body;
use super::pairing::{Pairing, by_name_or_position};
use super::{Change, ChangeKind, DiffOptions, RunDiff};
use crate::verify::Tolerance;
use crate::{ModelData, Port, Session};

pub fn compare(
    [first, second]: [&ModelData; 2],
    main: &Pairing,
    inputs: &[(String, Value)],
    tolerance: Tolerance,
    options: &DiffOptions,
) -> Result<RunDiff> {
    let [our_body, their_body] = &main.bodies;
    let pairs = if options.outputs_only { Vec::new() } else { inner_pairs(main) };
    let [our_inputs, their_inputs] = share(inputs, [first, second], main)?;
    let ours =
        run(first, our_inputs, pairs.iter().map(|pair| pair.0).chain(our_body.outputs.clone()), options)
            .map_err(|error| error.at("the first model"))?;
    let theirs =
        run(second, their_inputs, pairs.iter().map(|pair| pair.1).chain(their_body.outputs.clone()), options)
            .map_err(|error| error.at("the second model"))?;
    let differs = |kind, a: &str, b: &str| {
        let alias = if a == b { String::new() } else { format!(" against {}", words::name(b)) };
        let source =
            our_body.producer(a).map(|index| our_body.nodes[index]).filter(|_| kind == ChangeKind::Value);
        let source = source.map(|node| {
            format!(" ({})", format!("{} {}", words::operator(node), node.name.escape_debug()).trim())
        });
        let change = Change::new(kind, a, format!("{}{alias}{}", words::name(a), source.unwrap_or_default()));
        let [ours, theirs] = in_one_precision([&ours[a], &theirs[b]])?;
        change.unless_close(&ours, &theirs, tolerance)
    };

    // Nodes that share only their inputs are compared only if their results have the same type and shape.
    let is_plausible = |&(a, b): &(&str, &str)| {
        let [first, second] = [(our_body, a), (their_body, b)]
            .map(|(body, value)| body.producer(value).map(|index| &body.nodes[index].op_type));
        let [ours, theirs] =
            [&ours[a], &theirs[b]].map(|value| value.as_tensor().ok().map(|it| (it.dtype(), it.shape())));
        a == b || first == second || ours == theirs
    };
    let pairs: Vec<_> = pairs.into_iter().filter(is_plausible).collect();

    // A value agrees if any of its pairs does: after a fusion, its name and its position may point to different values.
    let found = pairs.iter().map(|&(a, b)| differs(ChangeKind::Value, a, b)).collect::<Result<Vec<_>>>()?;
    let agreeing = zip(&pairs, &found).filter(|(_, change)| change.is_none()).map(|(pair, _)| *pair);
    let (mut settled, cleared): (HashSet<_>, HashSet<_>) = agreeing.unzip();
    let open = zip(&pairs, found).filter(|((a, b), _)| !cleared.contains(b) && settled.insert(*a));
    let values = open.filter_map(|(_, change)| change).collect();

    let mut outputs = Vec::new();
    for (a, b) in by_name_or_position(&our_body.outputs, &their_body.outputs) {
        let ports = [a.map(|index| &first.outputs()[index]), b.map(|index| &second.outputs()[index])];
        outputs.extend(match ports {
            [Some(a), Some(b)] => {
                settled.insert(a.name());
                differs(ChangeKind::Output, a.name(), b.name())?
            }
            [a, b] => {
                let (name, [a, b]) =
                    (a.or(b).map_or("", Port::name), [a, b].map(|port| Some(port?.ty().to_string())));
                Some(Change::new(ChangeKind::Output, name, words::name(name)).between(a, b))
            }
        });
    }
    Ok(RunDiff { compared: settled.len(), values, outputs, ranking: None })
}

/// Pairs each inner value with the value of the same name and with the one in the same position, in the first model's
/// order.
fn inner_pairs<'a>(main: &Pairing<'a>) -> Vec<(&'a str, &'a str)> {
    let [ours, theirs] = main.bodies.each_ref().map(needed);
    let theirs: HashSet<&str> = theirs.into_iter().collect();
    let candidates = |value| [Some(value), main.counterpart(value).filter(|&other| other != value)];
    let pairs = ours.into_iter().flat_map(|a| candidates(a).into_iter().flatten().map(move |b| (a, b)));
    pairs.filter(|(_, b)| theirs.contains(b)).collect()
}

/// The computed values that the outputs depend on. A run would not compute the others, and might not be able to.
pub fn needed<'a>(body: &Body<'a>) -> Vec<&'a str> {
    let (mut pending, mut needed) = (body.outputs.clone(), HashSet::new());
    while let Some(value) = pending.pop() {
        if let Some(index) = body.producer(value).filter(|_| needed.insert(value)) {
            pending.extend(body.nodes[index].used_names());
        }
    }
    let computed = body.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str);
    computed.filter(|value| needed.contains(value)).collect()
}

/// Splits the inputs between the models. One that neither has goes to the first, whose session then refuses it.
pub fn share<'a>(
    inputs: &'a [(String, Value)],
    models: [&ModelData; 2],
    main: &Pairing<'a>,
) -> Result<[Vec<(&'a str, Value)>; 2]> {
    let [our_ports, their_ports] = models.map(|model| {
        let ports = model.inputs().iter().chain(model.optional_inputs());
        ports.map(|port| (port.name(), port.dtype())).collect::<HashMap<_, _>>()
    });
    let (mut ours, mut theirs) = (Vec::new(), HashMap::new());
    for (name, value) in inputs.iter().map(|(name, value)| (&**name, value)) {
        if !our_ports.contains_key(name) && their_ports.contains_key(name) {
            theirs.entry(name).or_insert_with(|| value.clone());
            continue;
        }
        ours.push((name, value.clone()));
        let their_name = main.counterpart(name).unwrap_or(name);
        if let Some(dtype) = their_ports.get(their_name) {
            let value = match (value, dtype) {
                (Value::Tensor(tensor), Some(dtype)) if tensor.dtype().is_float() && dtype.is_float() => {
                    tensor.cast(*dtype)?.into()
                }
                _ => value.clone(),
            };
            theirs.insert(their_name, value);
        }
    }
    Ok([ours, theirs.into_iter().collect()])
}

pub fn run<'a>(
    model: &ModelData,
    inputs: Vec<(&str, Value)>,
    names: impl Iterator<Item = &'a str>,
    options: &DiffOptions,
) -> Result<HashMap<&'a str, Value>> {
    let names = names.unique().collect_vec();
    let session = Session::with_options(model, &options.common.session.clone().outputs(&names))?;
    Ok(zip(names, session.run_with(inputs, &options.common.run)?.into_values()).collect())
}

/// Casts floats of different precision to one type, so that a float16 model can be compared with its original.
fn in_one_precision(values: [&Value; 2]) -> Result<[Value; 2]> {
    match values {
        [Value::Tensor(a), Value::Tensor(b)]
            if a.dtype() != b.dtype() && a.dtype().is_float() && b.dtype().is_float() =>
        {
            let wider =
                if a.dtype() == DType::F64 || b.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
            Ok([a.cast(wider)?.into(), b.cast(wider)?.into()])
        }
        _ => Ok(values.map(Value::clone)),
    }
}
