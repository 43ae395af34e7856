//! Checks that a node still does the same job at other sizes of the freed axis.

use sardonyx_tensor::ErrorKind;

use super::{FreeAxis, refusal};
use crate::prelude::*;

/// Whether an output element depends on other positions along this axis of the first input. True if in doubt.
fn mixes_along(graph: &GraphRewriter, node: &Node, axis: usize) -> bool {
    let rank = node.input(0).and_then(|x| graph.rank(x).ok()).unwrap_or_default();
    let by_attributes = || {
        let mut attributes = NodeReader::in_graph(graph, node)?;
        match attributes.or_default("axis", AttributeValue::as_int) {
            Ok(named) => Ok(resolve_axis(named, rank) == Ok(axis)),
            Err(_) => Ok(axis > 0 && attributes.takes("kernel_shape")),
        }
    };
    let test = find_for(node).and_then(|operator| operator.mixes);
    test.map_or_else(by_attributes, |test| test(graph, node, axis, rank)).unwrap_or(true)
}

impl FreeAxis {
    /// Fails unless the node works at other sizes of the freed axis. Its outputs must already be inferred.
    pub(super) fn prove(&self, rewriter: &mut GraphRewriter, node: &Node) -> Result<()> {
        let is_mixed = node.input(0).filter(|_| !node.is("Reshape")).is_some_and(|x| {
            self.varying_axes(rewriter, x).into_iter().any(|(axis, size, layout)| {
                let is_kept =
                    |output: &str| rewriter.dims(output).map_or(true, |shape| shape.contains(&size));
                let is_dropped = !node.named_outputs().any(is_kept)
                    && !["Flatten", "Shape"].iter().any(|name| node.is(name));
                self.is_guessed(&size, layout) && (is_dropped || mixes_along(rewriter, node, axis))
            })
        });
        if is_mixed {
            return Err(refusal(
                node,
                "would mix the elements of the axis, which a Reshape has merged with another",
            ));
        }
        if self.scales_by_old_size(rewriter, node) {
            return Err(refusal(node, "scales a sum over the axis by its old size"));
        }
        let varies = |name: &str| !self.varying_axes(rewriter, name).is_empty();
        let is_pinned = node.used_names().any(|name| self.pins_axis_of(rewriter, node, name))
            || self.has_stale_indices(rewriter, node)
            || (node.op_type.starts_with("Conv") && node.input(1).is_some_and(varies))
            || (node.subgraphs().next().is_none()
                && self.works_at(rewriter, node, self.old).is_some()
                && !self.trials.iter().any(|&size| self.keeps_ranks_at(rewriter, node, size)));
        if is_pinned { Err(refusal(node, "works only at the old size of the axis")) } else { Ok(()) }
    }

    /// Whether an output dimension stays at the old size while the input's dimension grows.
    fn pins_axis_of(&self, rewriter: &GraphRewriter, node: &Node, input: &str) -> bool {
        let outputs: Option<Vec<_>> = node.named_outputs().map(|name| rewriter.dims(name).ok()).collect();
        let Some(outputs) = outputs else { return false };
        let (rank, larger) = (rewriter.rank(input).unwrap_or_default(), self.old.saturating_mul(64));
        let grows = |size: &Dim| self.at(size, self.old) != self.at(size, larger);
        let stops = |size: &Dim| !grows(size) && self.at(size, self.old - 1) != self.at(size, self.old);
        self.varying_axes(rewriter, input).into_iter().filter(|(_, size, _)| grows(size)).any(
            |(axis, size, _)| {
                let before = self.at(&size, self.old);
                let is_same = |own: &Dim| !grows(own) && self.at(own, self.old) == before;
                let is_open = |own: &Dim| own.known().is_none() && !self.varies(own);
                if outputs.iter().flatten().any(stops) {
                    return true;
                }
                if Properties::REDUCES.hold_for(node)
                    || node.is("Reshape")
                    || outputs.iter().flatten().any(|own| *own == size)
                {
                    return false;
                }
                outputs.iter().any(|shape| match shape.len() == rank {
                    true => is_same(&shape[axis]) && !(node.is("Flatten") && shape.iter().any(grows)),
                    // Selecting the only element of an axis may have meant selecting the whole axis.
                    false => before == Some(1) && !shape.iter().any(|own| grows(own) || is_open(own)),
                })
            },
        )
    }

    /// The ranks of the outputs with the freed axis at `freed`. `None` if shape inference rejects that size.
    fn works_at(&self, rewriter: &mut GraphRewriter, node: &Node, freed: i64) -> Option<Vec<Option<usize>>> {
        let fixed = |size: &Dim| match self.varies(size) {
            true => self.exactly_at(size, freed).map_or(Dim::Unknown, Dim::Known),
            false => size.clone(),
        };
        let mut trial = node.clone();
        for (index, name) in trial.inputs.iter_mut().enumerate() {
            let Some(fact) = rewriter.fact(name).filter(|fact| fact.weight().is_none()).cloned() else {
                continue;
            };
            *name = format!("\0input {index}");
            let shape = fact.shape.as_ref().map(|shape| shape.iter().map(fixed).collect());
            let elements = || {
                let sizes: Option<_> =
                    fact.sizes()?.iter().map(|size| self.exactly_at(size, freed)).collect();
                let shape: Option<Vec<_>> = fact.shape.as_ref()?.iter().map(Dim::size).collect();
                Tensor::new::<i64>(&shape?, sizes?).ok()
            };
            match elements() {
                Some(tensor) => rewriter.env.define_constant(name, tensor.into()),
                None => rewriter.env.assume(name, Fact { shape, ..fact.portable() }),
            }
        }
        trial.outputs.iter_mut().filter(|name| !name.is_empty()).for_each(|name| name.insert(0, '\0'));
        let fails =
            rewriter.env.infer_node(&trial, None).is_err_and(|error| error.kind() == ErrorKind::Invalid);
        (!fails).then(|| trial.outputs.iter().map(|name| rewriter.rank(name).ok()).collect())
    }

    fn keeps_ranks_at(&self, rewriter: &mut GraphRewriter, node: &Node, freed: i64) -> bool {
        self.works_at(rewriter, node, freed) == self.works_at(rewriter, node, self.old)
    }
}
