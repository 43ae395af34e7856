//! The gradient of a norm or standard deviation that an exporter decomposed into the root of a sum of powers.
//!
//! At zero the root's gradient is infinite and the powers' is 0, so the chain rule gives NaN. PyTorch gives 0.

use crate::prelude::*;

/// How many nodes may lie between a root and its powers.
const MAX_STEPS: usize = 12;

/// Operators that may lie between the root and the powers: they keep a zero sum at zero, whatever their constants.
const KEEP_ZERO: &str = "Cast Clip Div Max Mul ReduceMean ReduceSum Relu Reshape Squeeze Unsqueeze";

/// `values` are a root's input, output and output gradient. Where a norm is zero, they are replaced by 1, 1 and 0.
pub fn guard_norm(cx: &mut Backward, values: &mut [String; 3]) -> Result<()> {
    if sums_powers(cx, &values[0], &mut { MAX_STEPS }) {
        let is_zero = op!(cx, Equal(values[0], 0.0))?;
        for (value, harmless) in values.iter_mut().zip([1.0, 1.0, 0.0]) {
            *value = op!(cx, Where(is_zero, harmless, *value))?;
        }
    }
    Ok(())
}

fn sums_powers(cx: &Backward, name: &str, steps: &mut usize) -> bool {
    let (Some(node), 1..) = (cx.producer(name), *steps) else { return false };
    *steps -= 1;
    let uncast = |index: usize| {
        let cast = cx.producer(node.input(index)?).filter(|producer| producer.is("Cast"));
        cast.map_or(node.input(index), |cast| cast.input(0))
    };
    if node.is("Pow") || node.is("ReduceSumSquare") || node.is("Mul") && uncast(0) == uncast(1) {
        return true;
    }
    let is_sum = node.is("Add") || node.is("Sum");
    let mut terms = node.inputs.iter().filter(|input| is_sum || cx.requires_grad(input));
    (is_sum || KEEP_ZERO.split(' ').any(|op_type| node.is(op_type)))
        && terms.all(|term| sums_powers(cx, term, steps))
}
