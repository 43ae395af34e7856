//! Limits on inlining functions and subgraphs, since a small file can expand to any number of nodes.

use sardonyx_tensor::{Limit, Result, ensure};

use crate::{Function, FunctionIndex, Node};

/// The cost of one node in a graph that is passed to a function. Such nodes are copied and searched several times.
const COPY_COST: usize = 32;

/// The inlining budget: how many more nodes may be visited.
#[derive(Clone, Copy, Debug)]
pub struct Unfolding {
    nodes: usize,
    is_recursive: bool,
}

impl Unfolding {
    /// The budget for these nodes. It is zero if their calls are sure to exceed it, so that inlining fails early.
    pub fn of(nodes: &[Node], functions: &[Function], index: &FunctionIndex) -> Self {
        let sizes = index.sizes(functions);
        let own = Node::walk(nodes).count() + sizes.written;
        let allowed = Limit::Unfolding.get().saturating_add(16 * own);
        let is_recursive = sizes.never_ends.contains(&true);
        let is_hopeless = unfolded_size(nodes, functions, index, &sizes.unfolded) > allowed;
        Self { nodes: if is_hopeless { 0 } else { allowed }, is_recursive }
    }

    pub fn spend(self, nodes: usize) -> Result<Self> {
        let too_many =
            || Limit::Unfolding.exceeded("the model's functions and loops unfold into too many nodes");
        Ok(Self { nodes: self.nodes.checked_sub(nodes).ok_or_else(too_many)?, ..self })
    }

    /// Charges for a function's copies of a call's graph attributes, which can double at each nested call.
    pub fn spend_on_arguments(self, function: &Function, call: &Node) -> Result<Self> {
        match call.subgraphs().map(|graph| graph.all_nodes().count()).sum::<usize>() {
            0 => Ok(self),
            given => {
                let copies = Node::walk(&function.nodes).filter(|node| node.has_references()).count();
                self.spend(given.saturating_mul(copies).saturating_mul(COPY_COST))
            }
        }
    }

    /// Fails if graphs nest too deeply. This check is also what stops a recursive function.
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
    /// The size of each function with its calls inlined. A recursive call adds nothing.
    unfolded: Vec<usize>,
    /// For each function, whether it leads to one that calls itself.
    pub never_ends: Vec<bool>,
}

impl FunctionSizes {
    pub fn of(functions: &[Function], index: &FunctionIndex) -> Self {
        let (mut unfolded, mut never_ends) = (vec![0; functions.len()], vec![false; functions.len()]);
        let (mut entered, mut done) = (vec![false; functions.len()], vec![false; functions.len()]);
        let mut pending: Vec<_> = (0..functions.len()).map(|position| (position, false)).collect();
        while let Some((position, callees_done)) = pending.pop() {
            let nodes = &functions[position].nodes;
            let callees = || Node::walk(nodes).filter_map(|node| index.position(functions, node));
            if callees_done {
                unfolded[position] = unfolded_size(nodes, functions, index, &unfolded);
                // A callee that is not done by now is among this function's callers.
                never_ends[position] = callees().any(|callee| !done[callee] || never_ends[callee]);
                done[position] = true;
            } else if !std::mem::replace(&mut entered[position], true) {
                pending.push((position, true));
                pending.extend(callees().map(|callee| (callee, false)));
            }
        }
        let written = functions.iter().map(|function| Node::walk(&function.nodes).count()).sum();
        Self { written, unfolded, never_ends }
    }
}

fn unfolded_size(nodes: &[Node], functions: &[Function], index: &FunctionIndex, sizes: &[usize]) -> usize {
    let inside = |node| index.position(functions, node).map_or(0, |callee| sizes[callee]);
    Node::walk(nodes).fold(0, |total: usize, node| total.saturating_add(inside(node)).saturating_add(1))
}
