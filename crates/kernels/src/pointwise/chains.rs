//! Joins the consecutive steps that scale and shift, as every norm ends with, or that clamp, so that they take one pass
//! over a block. Each operation still rounds by itself.

use smallvec::SmallVec;

use super::BinaryFn::{Add, Max, Min, Mul, Sub};
use super::Step;

/// The same program in fewer steps.
pub fn join(input_count: usize, steps: &[Step]) -> SmallVec<[Step; 1]> {
    let mut joined = SmallVec::<[Step; 1]>::new();
    let mut registers: SmallVec<[usize; 16]> = (0..input_count).collect();
    for (index, step) in steps.iter().enumerate() {
        let previous = (input_count + index).wrapping_sub(1);
        let uses =
            steps[index..].iter().flat_map(Step::operands).filter(|&&operand| operand == previous).count();
        let step = step.map_operands(|operand| registers[operand]);
        match joined
            .last_mut()
            .filter(|_| uses == 1)
            .and_then(|last| Some((extended(*last, registers[previous], step)?, last)))
        {
            Some((chain, last)) => *last = chain,
            None => joined.push(step),
        }
        registers.push(input_count + joined.len() - 1);
    }
    joined
}

/// One step for `first`, whose result is in `register`, and the `next`.
fn extended(first: Step, register: usize, next: Step) -> Option<Step> {
    let Step::Binary(function, [a, b]) = next else { return None };
    let other = [(a, b), (b, a)].into_iter().find(|&(own, _)| own == register)?.1;
    match (first, function) {
        (Step::Binary(function @ (Sub | Mul), [x, y]), Mul) => Some(Step::Scaled(function, [x, y, other])),
        (Step::Binary(Mul, [x, y]), Add) => Some(Step::Shifted([x, y, other])),
        (Step::Scaled(function, [x, y, scale]), Add) => Some(Step::Affine(function, [x, y, scale, other])),
        (Step::Binary(Max, [x, low]), Min) if a == register => Some(Step::Clamped([x, low, other])),
        _ => None,
    }
}
