//! A graph of [`Op`]s: the form in which a model is analysed, rewritten and run.
//!
//! Adding an op runs shape inference. No node is added if the op is constant-folded, is a no-op, or is merged with
//! an earlier node by CSE. All passes create nodes with [`Program::add`], so all get these simplifications.

mod build;
mod constant_folding;
mod cse;
mod edit;
mod evaluate;

use std::collections::HashMap;
use std::sync::Arc;

use sardonyx_graph::Symbol;
use sardonyx_kernels::Cpu;
use sardonyx_tensor::{Error, Limit};
use smallvec::SmallVec;

use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(usize);

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Arc<dyn Op>,
    pub inputs: Inputs,
    pub outputs: Values,
    pub origin: Origin,
}

/// The node of the model that an IR node was lowered from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The node's position in the model's order, which the schedule follows where it can.
    pub position: usize,
    /// The node's name in messages.
    pub label: Arc<str>,
}

#[derive(Clone, Debug)]
struct Slot {
    fact: Fact,
    producer: Option<NodeId>,
    /// Current and former users. Stale entries stay, since removing them would take quadratic time.
    users: SmallVec<[NodeId; 2]>,
    /// The number of uses as a node's input or the program's output.
    uses: usize,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub cpu: Cpu,
    /// The origin of the nodes that are added next.
    pub origin: Origin,
    /// Constant folding skips results with more elements than this.
    pub largest_folded: usize,
    /// Whether a computed size in a Reshape is assumed to be a real size, and not the special 0 or -1.
    pub trusts_reshapes: bool,
    /// Whether the outputs feed a [discontinuous](Op::is_discontinuous) op, as those of a subgraph can.
    pub has_sensitive_outputs: bool,
    /// Creates the Cast op that is inserted for [`Op::computes_in_f32`].
    cast: fn(DType) -> Arc<dyn Op>,
    inputs: Vec<ValueId>,
    outputs: Vec<ValueId>,
    values: Vec<Slot>,
    /// Removed nodes leave a gap.
    nodes: Vec<Option<Node>>,
    /// For each symbol, the value and axis that define it.
    symbols: HashMap<Symbol, (ValueId, usize)>,
    /// What shape rules have assumed, and for which node. `None` if assumptions are not allowed.
    assumptions: Option<Vec<(Assumption, Origin)>>,
    nodes_by_inputs: HashMap<Inputs, SmallVec<[NodeId; 2]>>,
    small_constants: HashMap<build::ConstantKey, ValueId>,
    /// For each lazily folded constant, the number of ops that reading it runs.
    deferred_work: HashMap<ValueId, usize>,
    /// The op and inputs that each folded constant came from, kept until the next [dead-code elimination](Self::eliminate_dead_code).
    folded_sources: HashMap<ValueId, (Arc<dyn Op>, Inputs)>,
}

impl Origin {
    /// Adds this node's label to an error.
    pub fn locate(&self, error: Error) -> Error {
        if self.label.is_empty() { error } else { error.at(&self.label) }
    }
}

impl ValueId {
    /// A dense index, less than [`Program::value_count`].
    pub fn index(self) -> usize {
        self.0
    }
}

impl Program {
    pub fn new(cpu: Cpu, cast: fn(DType) -> Arc<dyn Op>) -> Self {
        Self {
            cpu,
            cast,
            origin: Origin::default(),
            largest_folded: Limit::Folding.get(),
            trusts_reshapes: false,
            has_sensitive_outputs: false,
            inputs: Vec::new(),
            outputs: Vec::new(),
            values: Vec::new(),
            nodes: Vec::new(),
            symbols: HashMap::new(),
            assumptions: None,
            nodes_by_inputs: HashMap::new(),
            small_constants: HashMap::new(),
            folded_sources: HashMap::new(),
            deferred_work: HashMap::new(),
        }
    }

    pub fn inputs(&self) -> &[ValueId] {
        &self.inputs
    }

    pub fn outputs(&self) -> &[ValueId] {
        &self.outputs
    }

    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = ValueId> + use<> {
        (0..self.values.len()).map(ValueId)
    }

    pub fn fact(&self, value: ValueId) -> &Fact {
        &self.values[value.0].fact
    }

    pub fn dtype(&self, value: ValueId) -> DType {
        self.fact(value).dtype
    }

    pub fn shape(&self, value: ValueId) -> Option<&[Dim]> {
        self.fact(value).shape.as_deref()
    }

    /// `None` if the node has been removed.
    pub fn node(&self, node: NodeId) -> Option<&Node> {
        self.nodes[node.0].as_ref()
    }

    pub fn producer(&self, value: ValueId) -> Option<&Node> {
        self.node(self.values[value.0].producer?)
    }

    /// The op that computes a value, and its inputs, if that op is a `T`.
    pub fn produced_by<T: Op>(&self, value: ValueId) -> Option<(&T, &Inputs)> {
        self.producer(value).and_then(|node| Some((node.op.downcast()?, &node.inputs)))
    }

    /// Like [`produced_by`](Self::produced_by), for a constant folded since the last [dead-code elimination](Self::eliminate_dead_code).
    pub fn folded_from<T: Op>(&self, constant: ValueId) -> Option<(&T, &Inputs)> {
        self.folded_sources.get(&constant).and_then(|(op, inputs)| Some((op.downcast()?, inputs)))
    }

    /// How often a value is a node's input or the program's output.
    pub fn uses(&self, value: ValueId) -> usize {
        self.values[value.0].uses
    }

    /// The users of a value. If there are many, only the first and latest few, so that a query per user stays cheap.
    /// A node that uses the value twice may appear twice.
    pub fn sample_users(&self, value: ValueId) -> impl Iterator<Item = &Node> {
        const AT_EACH_END: usize = 32;
        let all = &self.values[value.0].users;
        let (first, rest) = all.split_at(all.len().min(AT_EACH_END));
        let latest = &rest[rest.len().saturating_sub(AT_EACH_END)..];
        let nodes = first.iter().chain(latest).filter_map(|&user| self.node(user));
        nodes.filter(move |node| node.inputs.present().any(|input| input == value))
    }

    /// The value and axis that define a symbol.
    pub fn definition(&self, symbol: &Symbol) -> Option<(ValueId, usize)> {
        self.symbols.get(symbol).copied()
    }

    /// Calls `question` with a node's op and an [`Infer`] that holds the facts of its inputs and outputs.
    pub fn ask<R>(&self, node: &Node, question: impl FnOnce(&dyn Op, &Infer) -> R) -> R {
        let facts = self.facts(&node.inputs);
        let mut cx = Infer::new(&facts, 0);
        cx.outputs.extend(node.outputs.iter().map(|&output| self.fact(output).clone()));
        question(&*node.op, &cx)
    }

    pub fn facts(&self, inputs: &Inputs) -> SmallVec<[Option<&Fact>; 8]> {
        inputs.0.iter().map(|input| input.map(|input| self.fact(input))).collect()
    }

    /// The nodes in topological order, which follows the model's order where it can.
    pub fn schedule(&self) -> Vec<NodeId> {
        let mut roots: Vec<_> =
            (0..self.nodes.len()).map(NodeId).filter(|&id| self.node(id).is_some()).collect();
        roots.sort_by_key(|&id| self.node(id).map(|node| node.origin.position));
        let mut order = Vec::with_capacity(roots.len());
        let mut entered = vec![false; self.nodes.len()];
        let mut pending: Vec<(NodeId, bool)> = roots.into_iter().rev().map(|id| (id, false)).collect();
        while let Some((id, inputs_done)) = pending.pop() {
            if inputs_done {
                order.push(id);
            } else if let (false, Some(node)) = (std::mem::replace(&mut entered[id.0], true), self.node(id)) {
                pending.push((id, true));
                let producers =
                    node.inputs.0.iter().rev().filter_map(|input| self.values[(*input)?.0].producer);
                pending.extend(producers.map(|producer| (producer, false)));
            }
        }
        order
    }
}
