//! Ranks the layers at which two models part, by the error that each adds.
//!
//! A value's own error is mostly inherited. So the second model runs again with the first's values in place of its own:
//! what still differs was added since the values before.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use sardonyx_graph::{Model, Node, Type, ValueInfo};
use sardonyx_passes::quantize::SMOOTHED;
use sardonyx_render::words;
use sardonyx_tensor::{DType, Result, Tensor, Value};

use super::pairing::Pairing;
use super::values::{needed, run, share};
use super::{DiffOptions, RankedLayer};
use crate::ModelData;
use crate::distance::Distance;

/// A channel's factor is only fitted to at least this many elements.
const MIN_FITTED: usize = 16;

/// A value of the first model, and the one of the second that stands for it.
struct Pair<'a> {
    ours: &'a str,
    theirs: &'a str,
    /// The first's value in the second's type, and with its smoothing.
    given: Tensor,
    error: f64,
}

pub fn rank(
    models: [&ModelData; 2],
    main: &Pairing,
    inputs: &[(String, Value)],
    options: &DiffOptions,
) -> Result<Vec<RankedLayer>> {
    let [our_body, their_body] = &main.bodies;
    let computed: HashSet<&str> = needed(their_body).into_iter().collect();
    let users = their_body
        .nodes
        .iter()
        .flat_map(|&node| node.used_names().map(move |name| (name, node)))
        .into_group_map();
    let only_user = |value: &str, op_type: &str| match users.get(value)?[..] {
        [user] if user.op_type == op_type => user.output(0),
        _ => None,
    };
    // A layer's output counts as it is after any rounding, which may also stand for a clamp.
    let rounded = |value| {
        let users = users.get(only_user(value, "QuantizeLinear")?)?;
        users.iter().find(|user| user.op_type == "DequantizeLinear")?.output(0)
    };
    let mut candidates = Vec::new();
    for ours in needed(our_body) {
        let op_types = |theirs| {
            [(our_body, ours), (their_body, theirs)]
                .map(|(body, value)| Some(&body.nodes[body.producer(value)?].op_type))
        };
        let placed = main
            .counterpart(ours)
            .filter(|&theirs| op_types(theirs).iter().all_equal() && !theirs.ends_with(SMOOTHED));
        let named = [format!("{ours}{SMOOTHED}"), ours.into()].map(|name| computed.get(&*name).copied());
        for theirs in named
            .into_iter()
            .flatten()
            .take(1)
            .chain(placed)
            .filter(|theirs| computed.contains(theirs))
            .unique()
        {
            candidates.push((
                ours,
                rounded(theirs).filter(|name| computed.contains(name)).unwrap_or(theirs),
                theirs.ends_with(SMOOTHED) && !ours.ends_with(SMOOTHED),
            ));
        }
    }

    let [our_inputs, mut their_inputs] = share(inputs, models, main)?;
    let ours = run(models[0], our_inputs, candidates.iter().map(|pair| pair.0), options)?;
    let theirs = run(models[1], their_inputs.clone(), candidates.iter().map(|pair| pair.1), options)?;
    let mut pairs = Vec::new();
    for (a, b, is_smoothed) in candidates {
        let (Value::Tensor(wanted), Value::Tensor(got)) = (&ours[a], &theirs[b]) else { continue };
        if wanted.shape() == got.shape() && wanted.dtype().is_float() && got.dtype().is_float() {
            let Some(given) = (if is_smoothed { smoothed_like(wanted, got)? } else { Some(wanted.clone()) })
            else {
                continue;
            };
            pairs.push(Pair {
                ours: a,
                theirs: b,
                error: Distance::between(&given, got)?.relative(),
                given: given.cast(got.dtype())?,
            });
        }
    }
    drop(theirs);
    // Each value keeps its closest counterpart.
    pairs.sort_by(|a, b| a.error.total_cmp(&b.error));
    let (mut taken, mut their_taken) = (HashSet::new(), HashSet::new());
    pairs.retain(|pair| {
        !taken.contains(pair.ours) && their_taken.insert(pair.theirs) && taken.insert(pair.ours)
    });

    let (forced, names) = with_given_values(models[1].ir(), &pairs);
    their_inputs.extend(pairs.iter().map(|pair| (pair.theirs, pair.given.clone().into())));
    let alone = run(&ModelData::new(forced), their_inputs, names.iter().map(String::as_str), options)?;
    let mut ranked = Vec::new();
    for (pair, name) in pairs.iter().zip(&names) {
        let node: Option<&Node> = our_body.producer(pair.ours).map(|index| our_body.nodes[index]);
        let node = node
            .map_or(String::new(), |node| format!("{} {}", words::operator(node), node.name.escape_debug()));
        let added = Distance::between(&pair.given, alone[&**name].as_tensor()?)?.relative();
        ranked.push(RankedLayer {
            name: pair.ours.into(),
            node: node.trim().into(),
            added,
            total: pair.error,
        });
    }
    ranked.retain(|layer| layer.added > 0.0 && layer.total > 0.0);
    ranked.sort_by(|a, b| b.added.total_cmp(&a.added).then_with(|| a.name.cmp(&b.name)));
    Ok(ranked)
}

/// `wanted` with each channel multiplied by the factor that fits `got` best, if there are enough elements to tell.
fn smoothed_like(wanted: &Tensor, got: &Tensor) -> Result<Option<Tensor>> {
    let (&[_, channels @ (1..), ref sides @ ..], mut scaled, got) =
        (wanted.shape(), wanted.cast(DType::F32)?.copied()?, got.cast(DType::F32)?)
    else {
        return Ok(None);
    };
    if wanted.len() / channels < MIN_FITTED {
        return Ok(None);
    }
    let (pixels, mut sums) = (sides.iter().product::<usize>(), vec![[0f64; 2]; channels]);
    for (at, (&a, &b)) in scaled.as_slice::<f32>()?.iter().zip(got.as_slice::<f32>()?).enumerate() {
        let [product, square] = &mut sums[at / pixels % channels];
        (*product, *square) = (*product + f64::from(a * b), *square + f64::from(a * a));
    }
    for (plane, [product, square]) in
        scaled.as_mut_slice::<f32>()?.chunks_mut(pixels).zip(sums.iter().cycle())
    {
        plane.iter_mut().for_each(|x| *x *= if *square > 0.0 { (product / square) as f32 } else { 1.0 });
    }
    Ok(Some(scaled))
}

/// Makes each paired value an input. Also gives the new names of what their nodes compute.
fn with_given_values(model: &Model, pairs: &[Pair]) -> (Model, Vec<String>) {
    let mut model = model.clone();
    let longest =
        model.graph.all_graphs().flat_map(|graph| graph.defined_names()).map(str::len).max().unwrap_or(0);
    let names = (0..pairs.len()).map(|index| format!("{index:_>width$}", width = longest + 1)).collect_vec();
    let renaming: HashMap<&str, &String> = pairs.iter().map(|pair| pair.theirs).zip(&names).collect();
    for output in model.graph.nodes.iter_mut().flat_map(|node| &mut node.outputs) {
        renaming.get(&**output).into_iter().for_each(|name| output.clone_from(name));
    }
    let input = |pair: &Pair| -> ValueInfo {
        ValueInfo::new(pair.theirs, Some::<Type>(sardonyx_graph::Weight::from(pair.given.clone()).ty()))
    };
    model.graph.inputs.extend(pairs.iter().map(input));
    (model, names)
}
