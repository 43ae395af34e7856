//! What Loop and Scan share: loop-carried values and scan outputs.

use std::ops::Range;

use crate::container::join;
use crate::prelude::*;

/// Imports a loop body whose `carried` inputs are the previous iteration's outputs from `first_output` on.
/// Carried values may change shape, so their facts are widened to a fixed point, and returned with the body.
pub fn read_body(
    node: &mut NodeReader,
    mut inputs: Vec<Fact>,
    carried: Range<usize>,
    first_output: usize,
) -> Result<(Body, Vec<Fact>)> {
    inputs.iter_mut().for_each(|fact| *fact = fact.portable());
    loop {
        let body = node.body("body", &inputs)?;
        let (given, wanted) = (body.output_count(), first_output + carried.len());
        ensure!(given >= wanted, "its body has {given} outputs, but needs at least {wanted}");
        let mut is_settled = true;
        for (index, fact) in inputs[carried.clone()].iter_mut().enumerate() {
            let merged = fact
                .merged(body.output(first_output + index))
                .map_err(|error| error.at(format_args!("its carried value {index}")))?;
            is_settled &= (&merged.shape, &merged.container) == (&fact.shape, &fact.container);
            *fact = merged;
        }
        if is_settled {
            // A value that enters as an optional may leave as the optional's element.
            let result = |(index, fact): (usize, &Fact)| match body.output(first_output + index).is_optional()
            {
                true => fact.clone(),
                false => fact.unwrapped(),
            };
            let results = inputs[carried].iter().enumerate().map(result).collect();
            return Ok((body, results));
        }
        node.enclosing.map_or(Ok(()), |enclosing| enclosing.spend_on_reading_again())?;
    }
}

/// The fact of a scan output: `count` items stacked along a new axis.
pub fn scan_output_fact(item: &Fact, count: Dim, axis: i64) -> Result<Fact> {
    ensure!(item.container.is_none(), "a scan output must be a tensor, not {}", item.to_type());
    let mut fact = item.portable();
    if let Some(shape) = &mut fact.shape {
        shape.insert(resolve_axis(axis, shape.len() + 1)?, count);
    }
    Ok(fact)
}

/// Stacks the per-iteration values of a body's output into a scan output. There may have been no iterations.
pub fn stack(
    cx: &Run,
    body: &Body,
    output: usize,
    arguments: &[Value],
    items: &[Value],
    axis: i64,
) -> Result<Tensor> {
    if !items.is_empty() {
        return join(cx.cpu, items, axis, true)
            .map_err(|error| error.at(format_args!("its body's output {output}")));
    }
    let mut shape = body.shape_unrun(output, arguments);
    shape.insert(resolve_axis(axis, shape.len() + 1).unwrap_or(0), 0);
    Tensor::zeros(body.output(output).dtype, &shape)
}
