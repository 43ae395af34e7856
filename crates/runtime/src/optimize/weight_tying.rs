//! Weight tying: a language model's embedding reads the packed weights of its last layer, if those are its table
//! transposed. The table is then held once.

use sardonyx_ops::indexing::Gather;
use sardonyx_ops::linear::{DenseWeights, MatMul};
use sardonyx_ops::movement::Transpose;

use crate::prelude::*;

/// A smaller table is quicker to read as it is, and costs little memory.
const SMALLEST: usize = 1 << 18;

/// It must run before any dead-code elimination, which forgets what constants were folded from.
pub fn run(program: &mut Program) -> Result<()> {
    for id in program.schedule() {
        let Some(node) = program.node(id).filter(|node| node.op.is::<MatMul>()).cloned() else { continue };
        let Some(table) = table_of(program, node.inputs.get(1)?) else { continue };
        let reads_rows = |user: &&Node| {
            user.op.downcast() == Some(&Gather { axis: 0 }) && user.inputs.optional(0) == Some(table)
        };
        let lookups = program.sample_users(table).filter(reads_rows).cloned().collect_vec();
        if lookups.is_empty() || lookups.len() < program.uses(table) {
            continue;
        }
        let weights = program.ask(&node, |_, cx| DenseWeights::of(cx, program.cpu));
        let Some(weights) = weights.map_err(|error| node.origin.locate(error))? else { continue };
        program.origin = node.origin.clone();
        let product = program.add(weights.layer(), [node.inputs.get(0)?])?;
        super::replace(program, node.outputs[0], product);
        for output in lookups.iter().map(|lookup| lookup.outputs[0]) {
            let Some(lookup) = program.producer(output).cloned() else { continue };
            program.origin = lookup.origin;
            let rows = program.add(weights.clone(), [lookup.inputs.get(1)?])?;
            super::replace(program, output, rows);
        }
    }
    Ok(())
}

/// The large matrix that a constant is the transpose of.
fn table_of(program: &Program, constant: ValueId) -> Option<ValueId> {
    let (transpose, inputs) = program.folded_from::<Transpose>(constant)?;
    let is_large = program.fact(constant).rank() == Some(2) && program.fact(constant).count()? >= SMALLEST;
    inputs.optional(0).filter(|_| is_large && transpose.permutation(2).is_ok_and(|order| order[..] == [1, 0]))
}
