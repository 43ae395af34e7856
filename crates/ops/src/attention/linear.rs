use std::iter::zip;
use std::sync::{Mutex, PoisonError};

use super::{count, heads, nonzero_scale};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] =
    &[composite("LinearAttention", linear_attention).mixes(mixes_all_but_batch)];

/// Linear attention: each head has a state matrix, which every token decays and then adds to.
/// Inputs: Q, K, V, and optionally the initial state, the logarithm of the decay, and the update rate `beta`.
fn linear_attention(node: &mut NodeReader) -> Result<Lowering> {
    let rules = [
        ("gated_delta", [true, true]),
        ("linear", [false, false]),
        ("gated", [true, false]),
        ("delta", [false, true]),
    ];
    let needs = node.choice("update_rule", &rules)?;
    for ((input, name), needed) in zip([(4, "decay"), (5, "beta")], needs) {
        ensure!(
            node.has_input(input) == needed,
            "its update_rule {} {name}",
            if needed { "needs" } else { "takes no" }
        );
    }
    // `chunk_size` is a tuning hint that changes no result.
    node.int("chunk_size")?;
    let (queries, keys) = (node.required("q_num_heads", count)?, node.required("kv_num_heads", count)?);
    let values = node.int("v_num_heads")?.unwrap_or(0);
    let fits =
        if values == 0 { queries % keys == 0 } else { queries == keys && values > 0 && values % keys == 0 };
    ensure!(fits, "it cannot have {queries} heads of queries, {keys} of keys and {values} of values");
    let (query_heads, key_heads, value_heads) = (queries, keys, values.max(keys));
    let scale = nonzero_scale(node)?;
    let keeps_all_states = node.has_output(2);
    lowering(move |to, inputs| {
        let mut by_heads = |input: usize, count: i64| {
            to.cast(inputs.get(input)?, DType::F32).and_then(|x| heads::split(to, x, count))
        };
        let (mut queries, keys, values) =
            (by_heads(0, query_heads)?, by_heads(1, key_heads)?, by_heads(2, value_heads)?);
        let decay = inputs.optional(4).map(|_| by_heads(4, value_heads)).transpose()?;
        let keys = heads::repeat(to, keys, values)?;
        if value_heads > query_heads {
            queries = heads::repeat(to, queries, values)?;
        }
        let ([batch, count, time, features], width) =
            (heads::sizes_of(to, keys, "K")?, to.size_of(values, 3)?);
        let (zero, one) = (to.scalar(0.0, DType::F32)?, to.scalar(1.0, DType::F32)?);
        let state = inputs.optional(3).map_or(Ok(None), |state| to.cast(state, DType::F32).map(Some))?;
        let state = state.map_or_else(|| to.expand(zero, [batch, count, features, width]), Ok)?;
        let decay = decay.map_or(Ok(one), |decay| to.map(UnaryFn::Exp, decay))?;
        let decay = to.expand(decay, [batch, count, time, features])?;
        let rates = inputs.optional(5).map(|rates| {
            let rates = to.cast(rates, DType::F32)?;
            let rates = to.permute(rates, &[0, 2, 1])?;
            to.expand(rates, sizes![batch, count, time])
        });
        let operands =
            [Some(queries), Some(keys), Some(values), Some(state), Some(decay), rates.transpose()?];
        let results = to.add_all(Recur { keeps_all_states }, operands)?;

        let features = to.cast(features, DType::F32)?;
        let root = to.map(UnaryFn::Sqrt, features)?;
        let scaled = match scale {
            Some(scale) => to.times(results[0], scale)?,
            None => to.over(results[0], root)?,
        };
        let (dtype, state_dtype) =
            (to.dtype(inputs.get(0)?), to.dtype(inputs.optional(3).map_or(inputs.get(0), Ok)?));
        let (result, all_states) = (heads::merge(to, scaled)?, to.permute(results[2], &[0, 2, 1, 3, 4])?);
        Ok(smallvec![
            to.cast(result, dtype)?,
            to.cast(results[1], state_dtype)?,
            to.cast(all_states, state_dtype)?
        ])
    })
}

/// The primitive op of [`LinearAttention`], on inputs split into heads and with a decay per key feature. Several
/// query heads may share a state. Outputs: the result, the final states, and optionally the states after each token.
#[derive(Clone, Debug, PartialEq)]
struct Recur {
    keeps_all_states: bool,
}

impl Op for Recur {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let (keys, any) = (cx.shape(1)?, Dim::Unknown);
        let ([batch, heads, time, features], [_, readers, _, _], [_, _, _, width]) =
            (keys, cx.shape(0)?, cx.shape(2)?)
        else {
            bail!(Invalid, "its inputs must be of rank 3")
        };
        let dims = |dims: &[&Dim]| dims.iter().copied().cloned().collect::<Dims>();
        check_shape(cx.shape(0)?, &dims(&[batch, &any, time, features]), "Q")?;
        check_shape(cx.shape(2)?, &dims(&[batch, heads, time, &any]), "V")?;
        check_shape(cx.shape(3)?, &dims(&[batch, heads, features, width]), "past_state")?;
        check_shape(cx.shape(4)?, keys, "decay")?;
        cx.shape(5).map_or(Ok(()), |rates| check_shape(rates, &keys[..3], "beta"))?;
        ensure!(*features != Dim::ZERO && *width != Dim::ZERO, "its heads have no features");
        cx.set_shape(0, dims(&[batch, readers, time, width]))?;
        cx.set_shape(1, dims(&[batch, heads, features, width]))?;
        cx.set_shape(
            2,
            dims(&[batch, heads, if self.keeps_all_states { time } else { &Dim::ZERO }, features, width]),
        )
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut outputs = [cx.allocate(0)?, cx.allocate(1)?, cx.allocate(2)?];
        let [batch, heads, ..] = *cx.input(1)?.shape() else { return Err(undetermined()) };
        ensure_memory(batch * heads, 8 * size_of::<&[f32]>())?;
        let mut parts: Vec<[&mut [f32]; 3]> =
            std::iter::repeat_with(Default::default).take(batch * heads).collect();
        for (index, output) in outputs.iter_mut().enumerate() {
            let (len, all) = (output.len() / parts.len(), output.as_mut_slice()?);
            zip(&mut parts, all.chunks_mut(len.max(1))).for_each(|(part, chunk)| part[index] = chunk);
        }
        let parts: Vec<_> = parts.into_iter().map(Mutex::new).collect();
        let threads = cx.cpu.threads.for_work(cx.input(1)?.len().saturating_mul(cx.input(2)?.shape()[3]));
        threads.try_for_each(parts.len(), |head| {
            run_head(cx, head, parts.len(), &mut parts[head].lock().unwrap_or_else(PoisonError::into_inner))
        })?;
        cx.set_all(outputs)
    }

    fn output_count(&self) -> usize {
        3
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        let [queries, keys, values, state, decays, rates @ ..] = inputs else { return Err(undetermined()) };
        // The queries that read one state become the rows of a matrix.
        let (shape, key_shape) = (op!(to, Shape(queries))?, op!(to, Shape(keys))?);
        let rows = op!(to, Div(op!(to, Gather(shape, [1]))?, op!(to, Gather(key_shape, [1]))?))?;
        let (outer, inner) = (op!(to, Gather(key_shape, [0, 1]))?, op!(to, Gather(shape, [2, 3]))?);
        let grouped = op!(to, Concat(outer, rows, inner; axis = 0))?;
        let by_time = [(op!(to, Reshape(queries, grouped; allowzero = 1))?, vec![3, 0, 1, 2, 4])]
            .into_iter()
            .chain([keys, values, decays].map(|x| (x.clone(), vec![2, 0, 1, 3])))
            .chain(rates.iter().map(|x| (x.clone(), vec![2, 0, 1])));
        let mut operands = vec![state.clone()];
        let mut facts = vec![Fact::tensor(DType::F32, Some(Dims::from_elem(Dim::Unknown, 4)))];
        for (x, permutation) in by_time {
            facts.push(Fact::tensor(DType::F32, Some(Dims::from_elem(Dim::Unknown, permutation.len() - 1))));
            operands.push(op!(to, Transpose(x; perm = permutation))?);
        }
        let body = to.subgraph(&facts, &mut write_token)?;
        let outputs = op!(to, Scan(..operands; body = body, num_scan_inputs = facts.len() as i64 - 1) => 3)?;
        let results = op!(to, Transpose(outputs[1]; perm = vec![1i64, 2, 3, 0, 4]))?;
        let shape = op!(to, Concat(op!(to, Gather(shape, [0, 1, 2]))?, op!(to, Shape(values; start = 3))?; axis = 0))?;
        let all_states = op!(to, Transpose(outputs[2]; perm = vec![1i64, 2, 0, 3, 4]))?;
        // A Scan over zero tokens cannot infer the shapes of its scan outputs, so they are restored here.
        let all_sizes = op!(to, Concat(key_shape, op!(to, Shape(values; start = 3))?; axis = 0))?;
        let all_states = op!(to, Reshape(all_states, all_sizes; allowzero = 1))?;
        Ok(vec![op!(to, Reshape(results, shape; allowzero = 1))?, outputs[0].clone(), all_states])
    }
}

/// One token's step, as the body of a Scan.
fn write_token(to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
    let [state, queries, key, value, decay, rate @ ..] = inputs else { return Err(undetermined()) };
    let state = op!(to, Mul(state, op!(to, Unsqueeze(decay, [3]))?))?;
    let mut update = op!(to, Unsqueeze(value, [2]))?;
    if let [rate] = rate {
        let recalled = op!(to, MatMul(op!(to, Unsqueeze(key, [2]))?, state))?;
        update = op!(to, Mul(op!(to, Sub(update, recalled))?, op!(to, Unsqueeze(rate, [2, 3]))?))?;
    }
    let state = op!(to, Add(state, op!(to, Mul(op!(to, Unsqueeze(key, [3]))?, update))?))?;
    Ok(vec![state.clone(), op!(to, MatMul(queries, state))?, state])
}

fn run_head(
    cx: &Run,
    head: usize,
    heads: usize,
    [results, state, all_states]: &mut [&mut [f32]; 3],
) -> Result<()> {
    let own = |input: usize| {
        cx.input(input)
            .and_then(Tensor::as_slice::<f32>)
            .map(|all| &all[all.len() / heads * head..][..all.len() / heads])
    };
    let (queries, keys, values, decays, rates) =
        (own(0)?, own(1)?, own(2)?, own(4)?, cx.optional(5).map(|_| own(5)).transpose()?);
    let (time, features, width) = (cx.input(1)?.shape()[2], cx.input(1)?.shape()[3], cx.input(2)?.shape()[3]);
    let add =
        |sums: &mut [f32], factor: f32, row: &[f32]| zip(sums, row).for_each(|(sum, x)| *sum += factor * x);
    state.copy_from_slice(own(3)?);
    results.fill(0.0);
    let mut update = vec![0.0; width];
    for token in 0..time {
        let (key, decay) = (&keys[token * features..][..features], &decays[token * features..]);
        zip(state.chunks_exact_mut(width), decay)
            .for_each(|(row, decay)| row.iter_mut().for_each(|x| *x *= decay));
        update.copy_from_slice(&values[token * width..][..width]);
        if let Some(rates) = rates {
            zip(state.chunks_exact(width), key).for_each(|(row, key)| add(&mut update, -key, row));
            update.iter_mut().for_each(|x| *x *= rates[token]);
        }
        zip(state.chunks_exact_mut(width), key).for_each(|(row, key)| add(row, *key, &update));
        for (queries, results) in
            zip(queries.chunks_exact(time * features), results.chunks_exact_mut(time * width))
        {
            let (query, result) = (&queries[token * features..], &mut results[token * width..][..width]);
            zip(state.chunks_exact(width), query).for_each(|(row, query)| add(result, *query, row));
        }
        if let Some(kept) = all_states.chunks_exact_mut(state.len()).nth(token) {
            kept.copy_from_slice(state);
        }
    }
    Ok(())
}
