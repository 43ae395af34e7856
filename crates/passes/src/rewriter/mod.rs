//! Graph rewriting: rebuilds a model node by node, with shape inference as it goes.
//!
//! Every pass works through a [`GraphRewriter`]: it gets the old nodes in topological order, and pushes new ones.

mod subgraph;
mod type_env;
mod walk;
mod write;

use sardonyx_graph::{FunctionIndex, Unfolding};
use sardonyx_ops::schema;
pub use type_env::{Trust, TypeEnv};
pub use walk::{Keep, Pass};

use crate::prelude::*;
use crate::wiring::{Renaming, rename_in_node};

pub struct GraphRewriter {
    pub env: TypeEnv,
    pub names: Names,
    /// The opsets that new nodes must fit, where these differ from the source model's.
    pub targets: Vec<OpsetImport>,
    /// The operators that are being decomposed. A decomposition must not need one of them to be decomposed again.
    pub unavailable: Vec<String>,
    /// The prefix for the names of new values.
    pub stem: String,
    /// The graph that nodes go into.
    frame: Frame,
    outer_frames: Vec<Frame>,
    nodes_left: Unfolding,
}

#[derive(Default)]
struct Frame {
    /// The graph's location, for messages.
    place: Option<String>,
    nodes: Vec<Node>,
    /// New initializers. Only those that end up being used go into the graph.
    constants: Vec<Initializer>,
    stored: HashSet<String>,
    small_constants: HashMap<(DType, Vec<usize>, Vec<u8>), String>,
    outputs: HashSet<String>,
    /// How often the old nodes and the outputs use each of the graph's own values.
    uses: HashMap<String, usize>,
    /// The uses that each value has taken over from values that it replaced.
    inherited_uses: HashMap<String, usize>,
    /// For each value, the position in `nodes` of its latest producer. An entry may be stale after `truncate`.
    producers: HashMap<String, usize>,
}

impl GraphRewriter {
    pub fn new(model: &Model, trust: Trust) -> Result<Self> {
        let index = FunctionIndex::new(&model.functions);
        Ok(Self {
            env: TypeEnv::new(model, trust)?,
            names: Names::of(&model.graph),
            targets: Vec::new(),
            unavailable: Vec::new(),
            stem: String::new(),
            frame: Frame::default(),
            outer_frames: Vec::new(),
            nodes_left: Unfolding::of(&model.graph.nodes, &model.functions, &index),
        })
    }

    /// The functions and subgraphs that the current node is in, from the outermost.
    pub fn path(&self) -> Vec<String> {
        self.outer_frames.iter().chain([&self.frame]).filter_map(|frame| frame.place.clone()).collect()
    }

    /// The nodes that have been pushed in the current graph.
    pub fn nodes(&self) -> &[Node] {
        &self.frame.nodes
    }

    /// Appends a node unchanged, with no shape inference or conversion.
    pub fn push(&mut self, node: Node) {
        self.frame.producers.extend(node.named_outputs().map(|name| (name.into(), self.frame.nodes.len())));
        self.frame.nodes.push(node);
    }

    /// Discards all pushed nodes but the first `count`.
    pub fn truncate(&mut self, count: usize) {
        self.frame.nodes.truncate(count);
    }

    /// A value's use count before the rewrite. `None` unless the current graph originally defined it.
    pub fn uses(&self, name: &str) -> Option<usize> {
        self.frame.uses.get(name).copied()
    }

    /// Adds the use count of `dropped` to that of `value`, which replaces it.
    pub fn inherit_uses(&mut self, value: &str, dropped: &str) {
        let count = self.uses(dropped).unwrap_or(1);
        for frame in self.outer_frames.iter_mut().chain([&mut self.frame]) {
            *frame.inherited_uses.entry(value.into()).or_default() += count;
        }
    }

    /// For an If whose condition is constant: the attribute names of the branch that it takes, and of the other.
    pub fn decided_branches(&self, node: &Node) -> Option<[&'static str; 2]> {
        let truth = self.fact(node.input(0).filter(|_| node.is("If"))?)?.scalar()?;
        Some(if truth == 0.0 { ["else_branch", "then_branch"] } else { ["then_branch", "else_branch"] })
    }

    pub fn taken_branch<'a>(&self, node: &'a Node) -> Option<&'a Graph> {
        let branch = node.attribute(self.decided_branches(node)?[0])?.graphs().first()?;
        (branch.outputs.len() == node.outputs.len()).then_some(branch)
    }

    pub fn is_output(&self, name: &str) -> bool {
        self.frame.outputs.contains(name)
    }

    pub fn constant(&mut self, weight: impl Into<Weight>) -> String {
        let weight = weight.into();
        let key = match &weight {
            Weight::Loaded(tensor) if tensor.dtype() != DType::String && tensor.bytes().len() <= 64 => {
                Some((tensor.dtype(), tensor.shape().to_vec(), tensor.bytes().to_vec()))
            }
            _ => None,
        };
        if let Some(name) = key.as_ref().and_then(|key| self.frame.small_constants.get(key)) {
            return name.clone();
        }
        let name = self.fresh_name("constant");
        self.env.define_constant(&name, weight.clone());
        self.frame.small_constants.extend(key.map(|key| (key, name.clone())));
        self.store(Initializer::new(&name, weight));
        name
    }

    /// Adds an initializer whose name is already defined in `env`.
    pub fn store(&mut self, weight: Initializer) {
        self.frame.stored.insert(weight.name.clone());
        self.frame.constants.push(weight);
    }

    /// Whether the name is one of the current graph's new initializers.
    pub fn is_stored(&self, name: &str) -> bool {
        self.frame.stored.contains(name)
    }

    /// Replaces `old`, which has not been pushed, with the nodes pushed from position `first` on. `values` take the
    /// names of its outputs, and the producer of the first takes its name and metadata.
    pub fn substitute(&mut self, old: &Node, values: &[String], first: usize) -> Result<()> {
        let mut renaming = Renaming::new();
        for (output, value) in old.outputs.iter().zip(values).filter(|(output, _)| !output.is_empty()) {
            let is_new = self.frame.nodes[first..].iter().any(|node| node.outputs.contains(value));
            match self.env.fact(value).and_then(Fact::weight).filter(|_| !self.is_output(output)) {
                _ if is_new && !renaming.contains_key(value) => {
                    _ = renaming.insert(value.clone(), output.clone())
                }
                Some(weight) if weight.len() <= write::MAX_FOLDED || old.is("Constant") => {
                    self.store(Initializer::new(output, weight.clone()));
                }
                _ => self.copy(value, output)?,
            }
        }
        let written = &mut self.frame.nodes[first..];
        for (position, node) in (first..).zip(&mut *written) {
            rename_in_node(node, &renaming);
            self.frame.producers.extend(node.named_outputs().map(|name| (name.into(), position)));
        }
        let gives_first = |node: &&mut Node| {
            old.named_outputs().next().is_some_and(|first| node.named_outputs().any(|name| name == first))
        };
        if let Some(producer) = written.iter_mut().find(gives_first) {
            (producer.name, producer.annotations) = (old.name.clone(), old.annotations.clone());
        }
        Ok(())
    }

    /// Fails if the target opset's Identity does not accept the value's type.
    pub fn check_copyable(&self, value: &str) -> Result<()> {
        let opset = self.opset("").ok_or_else(|| err!(Unsupported, "the model has no standard operators"))?;
        let parameter = schema::find("", "Identity", opset).and_then(|schema| schema.input(0));
        match self.fact(value).filter(|fact| !parameter.is_some_and(|parameter| parameter.accepts(fact))) {
            Some(fact) => {
                bail!(Unsupported, "opset {opset} cannot give a value of {}", fact.portable().to_type())
            }
            None => Ok(()),
        }
    }

    /// Gives a value a second name, with an Identity node.
    pub fn copy(&mut self, value: &str, name: &str) -> Result<()> {
        self.check_copyable(value).map(|()| self.push(Node::identity(value, name)))
    }

    /// Copies the pushed nodes and all the new constants into a graph.
    pub fn write_into(&self, graph: &mut Graph) {
        graph.initializers.extend_from_slice(&self.frame.constants);
        graph.nodes.clone_from(&self.frame.nodes);
    }
}

impl Frame {
    fn add_constants(&self, graph: &mut Graph, nodes: &[Node]) {
        if !self.constants.is_empty() {
            let used: HashSet<&str> = nodes.iter().flat_map(Node::used_names).collect();
            let is_used = |name: &str| used.contains(name) || self.outputs.contains(name);
            graph.initializers.extend(self.constants.iter().filter(|weight| is_used(&weight.name)).cloned());
        }
    }
}
