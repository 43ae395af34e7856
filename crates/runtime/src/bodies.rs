//! Subgraphs, such as the body of a Loop. Each is optimised and planned once, as a model is.

use std::collections::HashMap;
use std::sync::Arc;

use sardonyx_tensor::Value;

use crate::plans::{FallbackCount, OptLevel, PlanInput, Plans};
use crate::prelude::*;

/// Replaces each subgraph of each op with what `replacement` makes of it.
pub fn replace_bodies(
    program: &mut Program,
    mut replacement: impl FnMut(&Program, &Node, &Body) -> Result<Body>,
) -> Result<()> {
    for id in program.schedule() {
        let Some(node) = program.node(id) else { continue };
        let bodies = node.op.bodies().into_iter().map(|body| replacement(program, node, body));
        let bodies = bodies.collect::<Result<_>>().map_err(|error| node.origin.locate(error))?;
        if let Some(op) = node.op.with_bodies(bodies) {
            program.set_op(id, op);
        }
    }
    Ok(())
}

pub fn plan_bodies(program: &mut Program, level: OptLevel, fallback_count: &FallbackCount) -> Result<()> {
    replace_bodies(program, |outer, node, body| {
        let inner = &body.program;
        let fallback: Vec<_> = inner.inputs().iter().map(|&input| inner.fact(input).portable()).collect();
        // By now more may be known of the captured values than when the body was read.
        let mut specialized: Vec<_> = fallback.iter().cloned().map(PlanInput::Variable).collect();
        let mut symbols = HashMap::new();
        for (given, value) in
            specialized.iter_mut().rev().zip(node.inputs.0.iter().rev().flatten()).take(body.captures)
        {
            let mut fact = outer.fact(*value).portable();
            for (size, outer) in fact.shape.iter_mut().flatten().zip(outer.shape(*value).unwrap_or_default())
            {
                if size.is_unknown() {
                    let name = Dim::named(&symbols.len().to_string());
                    *size = symbols.entry(outer).or_insert(name).clone();
                }
            }
            *given = outer
                .fact(*value)
                .weight()
                .map_or(PlanInput::Variable(fact), |weight| PlanInput::Fixed(weight.clone()));
        }
        let plans = Plans::new(inner.clone(), level, &specialized, fallback, fallback_count.clone())?;
        Ok(Body { plan: Some(Arc::new(plans)), ..body.clone() })
    })
}

impl BodyPlan for Plans {
    fn run(&self, inputs: &mut [Value], cancellation: &Cancellation) -> Result<Vec<Value>> {
        self.try_specialized(|plan| plan.run(inputs, None, cancellation, None))
            .unwrap_or_else(|| self.fallback()?.run(inputs, None, cancellation, None))
    }
}
