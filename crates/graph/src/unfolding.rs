//! The limits on writing out functions and subgraphs, of which a small file can ask any amount.

use sardonyx_tensor::{Limit, Result, ensure};

use crate::{Function, FunctionIndex, Node};

/// A node in an argument is copied and searched several times, so it counts for so many.
const COPY_COST: usize = 32;

/// How many more nodes may be visited.
#[derive(Clone, Copy, Debug)]
pub struct Unfolding {
    nodes: usize,
    is_recursive: bool,
}

impl Unfolding {
    /// The allowance for these nodes. It is none if their calls are sure to pass it, which saves finding out.
    pub fn of(nodes: &[Node], functions: &[Function], index: &FunctionIndex) -> Self {
        let sizes = index.sizes(functions);
        let own = Node::walk(nodes).count() + sizes.written;
        let allowed = Limit::Unfolding.get().saturating_add(16 * own);
        let is_hopeless = unfolded_size(nodes, functions, index, &sizes.unfolded) > allowed;
        Self { nodes: if is_hopeless { 0 } else { allowed }, is_recursive: sizes.is_recursive }
    }

    pub fn spend(self, nodes: usize) -> Result<Self> {
        let too_many =
            || Limit::Unfolding.exceeded("the model's functions and loops unfold into too many nodes");
        Ok(Self { nodes: self.nodes.checked_sub(nodes).ok_or_else(too_many)?, ..self })
    }

    /// For the copies that a function makes of the graphs which a call gives it, and may pass on twice each.
    pub fn spend_on_arguments(self, function: &Function, call: &Node) -> Result<Self> {
        match call.subgraphs().map(|graph| graph.all_nodes().count()).sum::<usize>() {
            0 => Ok(self),
            given => {
                let copies = Node::walk(&function.nodes).filter(|node| node.has_references()).count();
                self.spend(given.saturating_mul(copies).saturating_mul(COPY_COST))
            }
        }
    }

    /// Fails for a graph inside too many others. It is what ends a function that calls itself.
    pub fn check_depth(self, depth: usize) -> Result<()> {
        if depth > Limit::Nesting.get() {
            ensure!(!self.is_recursive, "a function calls itself");
            return Err(Limit::Nesting.exceeded(format_args!("functions and subgraphs nest {depth} deep")));
        }
        Ok(())
    }
}

/// The numbers of nodes in a model's functions.
#[derive(Clone, Debug)]
pub(crate) struct FunctionSizes {
    written: usize,
    /// Of each, with its calls written out. One that leads back to itself counts for nothing.
    unfolded: Vec<usize>,
    is_recursive: bool,
}

impl FunctionSizes {
    pub fn of(functions: &[Function], index: &FunctionIndex) -> Self {
        let (mut unfolded, mut is_recursive) = (vec![0; functions.len()], false);
        let (mut entered, mut done) = (vec![false; functions.len()], vec![false; functions.len()]);
        let mut pending: Vec<_> = (0..functions.len()).map(|position| (position, false)).collect();
        while let Some((position, callees_done)) = pending.pop() {
            let nodes = &functions[position].nodes;
            if callees_done {
                unfolded[position] = unfolded_size(nodes, functions, index, &unfolded);
                done[position] = true;
            } else if std::mem::replace(&mut entered[position], true) {
                is_recursive |= !done[position];
            } else {
                pending.push((position, true));
                let callees = Node::walk(nodes).filter_map(|node| index.position(functions, node));
                pending.extend(callees.map(|callee| (callee, false)));
            }
        }
        let written = functions.iter().map(|function| Node::walk(&function.nodes).count()).sum();
        Self { written, unfolded, is_recursive }
    }
}

fn unfolded_size(nodes: &[Node], functions: &[Function], index: &FunctionIndex, sizes: &[usize]) -> usize {
    let inside = |node| index.position(functions, node).map_or(0, |callee| sizes[callee]);
    Node::walk(nodes).fold(0, |total: usize, node| total.saturating_add(inside(node)).saturating_add(1))
}
