//! If, and its gradient.

use super::gradient::{body, captures_requiring_grad};
use super::truth_of;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<If>("If").gradient(backward)];

#[derive(Clone, Debug, PartialEq)]
pub struct If {
    /// The then and else branches. A branch may be written for shapes that this model never has, so its
    /// import error is raised only when the branch is taken.
    branches: [Result<Body>; 2],
}

impl Read for If {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let branches = ["then_branch", "else_branch"].map(|name| node.body(name, &[]));
        for branch in &branches {
            match branch {
                Ok(body) => {
                    let (given, wanted) = (body.output_count(), node.output_count());
                    ensure!(given == wanted, "it has {wanted} outputs, but one of its branches has {given}");
                }
                Err(error) if error.kind() != ErrorKind::Invalid || branches.iter().all(Result::is_err) => {
                    return Err(error.clone());
                }
                Err(_) => {}
            }
        }
        Ok(Self { branches })
    }
}

impl If {
    fn taken(&self, condition: bool) -> Result<&Body> {
        self.branches[usize::from(!condition)].as_ref().map_err(Clone::clone)
    }
}

impl Op for If {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        for output in 0..self.output_count() {
            let facts: Vec<_> = self.branches.iter().flatten().map(|body| body.output(output)).collect();
            let merged = facts[0].merged(facts[facts.len() - 1]);
            cx.set_fact(output, merged.map_err(|error| error.at(format_args!("its output {output}")))?);
        }
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let body = self.taken(truth_of(cx.value(0)?)?)?;
        let outputs = body.run(&mut body.arguments(cx, [])?, cx.control)?;
        cx.set_all(outputs)
    }

    fn output_count(&self) -> usize {
        self.branches.iter().flatten().next().map_or(0, Body::output_count)
    }

    fn bodies(&self) -> Vec<&Body> {
        self.branches.iter().flatten().collect()
    }

    fn with_bodies(&self, bodies: Vec<Body>) -> Option<Arc<dyn Op>> {
        let mut copy = self.clone();
        copy.branches.iter_mut().flatten().zip(bodies).for_each(|(old, new)| *old = new);
        Some(Arc::new(copy))
    }

    fn inline(&self, to: &mut Program, inputs: &Inputs) -> Result<Option<Values>> {
        let Some(condition) = to.fact(inputs.get(0)?).weight() else { return Ok(None) };
        let body = self.taken(truth_of(&condition.tensor()?.into())?)?;
        to.inline(&body.program, &inputs.present().skip(1).collect::<Vec<_>>(), true).map(Some)
    }
}

fn backward(cx: &mut Backward) -> Result<()> {
    let (node, wrt) = (cx.node, captures_requiring_grad(cx));
    let seeds: Vec<_> = (0..node.outputs.len()).map(|output| cx.nonzero_output_grad(output)).collect();
    let mut branch =
        |name| cx.subgraph(&[], &mut |to, _| to.differentiate(body(node, name)?, &[], &seeds, &wrt));
    let (yes, no) = (branch("then_branch")?, branch("else_branch")?);
    let gradients = op!(cx, If(..[cx.input(0)]; then_branch = yes, else_branch = no) => wrt.len())?;
    wrt.into_iter()
        .zip(gradients)
        .try_for_each(|(name, term)| cx.reshape_like(&term, name).map(|term| cx.add_grad(name, term)))
}
