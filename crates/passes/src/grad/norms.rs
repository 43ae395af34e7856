//! Norms and deviations that an exporter wrote as the root of a sum of powers.
//!
//! At zero the root's slope is infinite and that of the powers is 0, so the chain rule gives NaN. PyTorch gives 0.

use super::backward::Backward;
use crate::prelude::*;

/// How many nodes may lie between a root and its powers.
const MOST_STEPS: usize = 12;

/// These keep a sum of powers at zero, whatever constants they take.
const KEEP_ZERO: &str = "Cast Clip Div Max Mul ReduceMean ReduceSum Relu Reshape Squeeze Unsqueeze";

pub struct Norms<'a> {
    pub producers: HashMap<&'a str, &'a Node>,
    pub varying: &'a HashSet<String>,
}

impl Norms<'_> {
    pub fn is_norm(&self, node: &Node) -> bool {
        let mut steps = MOST_STEPS;
        (node.is("Sqrt") || node.is("Pow") && node.input(1).is_some_and(|name| !self.varying.contains(name)))
            && node.input(0).is_some_and(|sum| self.sums_powers(sum, &mut steps))
    }

    fn sums_powers(&self, name: &str, steps: &mut usize) -> bool {
        let (Some(node), 1..) = (self.producers.get(name), *steps) else { return false };
        *steps -= 1;
        let uncast = |index: usize| {
            let cast = self.producers.get(node.input(index)?).filter(|producer| producer.is("Cast"));
            cast.map_or(node.input(index), |cast| cast.input(0))
        };
        if node.is("Pow") || node.is("ReduceSumSquare") || node.is("Mul") && uncast(0) == uncast(1) {
            return true;
        }
        let is_sum = node.is("Add") || node.is("Sum");
        let mut terms = node.inputs.iter().filter(|input| is_sum || self.varying.contains(*input));
        (is_sum || KEEP_ZERO.split(' ').any(|op_type| node.is(op_type)))
            && terms.all(|term| self.sums_powers(term, steps))
    }
}

/// The term of the sum's gradient. Where the sum is zero, the root's rule sees ones and no gradient.
pub fn backward(to: &mut GraphRewriter, root: &Node, gradient: &str) -> Result<Vec<(String, String)>> {
    let (sum, mut safe) = (&root.inputs[0], root.clone());
    let is_zero = op!(to, Equal(sum, 0.0))?;
    for name in [&mut safe.inputs[0], &mut safe.outputs[0]] {
        *name = op!(to, Where(is_zero, 1.0, *name))?;
    }
    let (gradient, varying) =
        (op!(to, Where(is_zero, 0.0, gradient))?, HashSet::from([safe.inputs[0].clone()]));
    let terms = Backward::apply(to, &safe, vec![Some(gradient)], &varying)?;
    Ok(terms.into_iter().map(|(_, term)| (sum.clone(), term)).collect())
}
