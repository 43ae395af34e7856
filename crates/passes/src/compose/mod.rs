//! Composition: merging several models into one.

mod axes;
mod connect;
mod joint;
mod reconcile;

use connect::Port;
use derive_setters::Setters;
pub use joint::difference;
pub use reconcile::adopt_part;

use crate::check::validate;
use crate::extract::remove_port_value_infos;
use crate::infer::refresh_shapes;
use crate::prelude::*;
use crate::wiring::{Renaming, rename_everywhere, uniquify_node_names};

/// How `compose_with` joins models.
#[derive(Clone, Debug, Default, Setters)]
#[setters(generate = false)]
#[must_use]
pub struct ComposeOptions {
    /// Pairs of an output and the later input that it feeds. If `None`, they are matched by name.
    connections: Option<Vec<(String, String)>>,
    kept: Vec<String>,
    /// Whether a `Cast`, or axes of size 1, may go between the two sides of a connection.
    #[setters(generate)]
    bridge: bool,
    /// Whether unconnected inputs of one name become one input. Otherwise the later ones are numbered.
    #[setters(generate)]
    share_inputs: bool,
}

impl ComposeOptions {
    /// What `compose` does.
    pub fn new() -> Self {
        Self::default()
    }

    /// Feeds an input of a later model from an output of an earlier one. Nothing is then connected by name.
    ///
    /// Where several models have a name, put the number of one in front, counting from 1: `2:input`.
    pub fn connect(mut self, output: impl Into<String>, input: impl Into<String>) -> Self {
        self.connections.get_or_insert_default().push((output.into(), input.into()));
        self
    }

    /// Connects nothing but what [`connect`](Self::connect) names.
    pub fn side_by_side(mut self) -> Self {
        self.connections.get_or_insert_default();
        self
    }

    /// Lets a connected output stay an output.
    pub fn keep(mut self, output: impl Into<String>) -> Self {
        self.kept.push(output.into());
        self
    }
}

pub fn compose(sources: &[&Model], how: &ComposeOptions) -> Result<Model> {
    if sources.len() < 2 {
        bail!(Input, "it takes two or more models to compose, not {}", sources.len());
    }
    let mut parts = reconcile::to_common_versions(sources)?;
    // Declared output shapes are often less precise than inferred ones.
    parts.iter_mut().try_for_each(|part| refresh_shapes(part, false))?;
    let links = connect::find_links(&parts, how)?;
    let bridges =
        links.iter().map(|link| joint::bridge(&parts, link, how.bridge)).collect::<Result<Vec<_>>>()?;
    let kept = connect::kept_outputs(&parts, &links, &how.kept)?;
    axes::separate_names(&mut parts, &links)?;

    let is_input = |port: Port| links.iter().all(|link| link.to != port);
    let is_output = |port: Port| kept.contains(&port) || links.iter().all(|link| link.from != port);
    let mut names = rename_values(&mut parts, is_input, is_output);
    let joints: Vec<_> =
        links.iter().map(|link| [link.from, link.to].map(|port| port.of(&parts).name.clone())).collect();

    let mut model = Model { graph: Graph::default(), functions: Vec::new(), ..parts[0].clone() };
    model.annotations = Default::default();
    model.denied_permissions = parts.iter().fold(0, |all, part| all | part.denied_permissions);
    for (index, mut part) in parts.into_iter().enumerate() {
        reconcile::merge_definitions(&mut model, &mut part);
        let own = links.iter().zip(&joints).zip(&bridges).filter(|((link, _), _)| link.to.model == index);
        let own: Vec<_> = own.map(|((_, joint), bridge)| (joint, bridge)).collect();
        let mut inputs = (0..).map(|position| is_input(Port::input(index, position)));
        let mut outputs = (0..).map(|position| is_output(Port::output(index, position)));
        let graph = &mut part.graph;
        graph.inputs.retain(|_| inputs.next() == Some(true));
        joint::join(graph, &own, model.opset(""), &mut names);
        graph.value_infos.extend(graph.outputs.extract_if(.., |_| outputs.next() == Some(false)));
        append(&mut model, part);
    }
    remove_port_value_infos(&mut model.graph);
    uniquify_node_names(&mut model.graph.nodes);
    reconcile::finish(&mut model, sources);
    refresh_shapes(&mut model, false)?;
    validate(model, sources.iter().copied())
}

/// Makes value names unique across the parts. The composed model's inputs and outputs have priority.
fn rename_values(
    parts: &mut [Model],
    is_input: impl Fn(Port) -> bool,
    is_output: impl Fn(Port) -> bool,
) -> Names {
    let inputs = connect::inputs(parts, 0..parts.len()).filter(|&port| is_input(port));
    let outputs = connect::outputs(parts, 0..parts.len()).filter(|&port| is_output(port));
    let public = inputs.chain(outputs).map(|port| (port.model, port.of(parts).name.as_str())).collect_vec();
    let inner = parts.iter().enumerate().flat_map(|(index, part)| {
        part.graph.all_graphs().flat_map(Graph::defined_names).map(move |name| (index, name))
    });

    let (mut names, mut renamings) = (Names::default(), vec![Renaming::new(); parts.len()]);
    for wanted in [public, inner.collect()] {
        // Names that can stay are reserved first, so that a numbered name never displaces one.
        for may_number in [false, true] {
            for &(index, name) in &wanted {
                if !renamings[index].contains_key(name) && (may_number || !names.contains(name)) {
                    renamings[index].insert(name.into(), names.fresh(name));
                }
            }
        }
    }
    for (part, renaming) in parts.iter_mut().zip(&renamings) {
        rename_everywhere(&mut part.graph, renaming);
    }
    names
}

fn append(model: &mut Model, mut part: Model) {
    let (whole, graph) = (&mut model.graph, &mut part.graph);
    whole.inputs.append(&mut graph.inputs);
    whole.outputs.append(&mut graph.outputs);
    whole.nodes.append(&mut graph.nodes);
    whole.initializers.append(&mut graph.initializers);
    whole.sparse_initializers.append(&mut graph.sparse_initializers);
    whole.value_infos.append(&mut graph.value_infos);
    whole.name =
        if whole.name.is_empty() { part.graph.name } else { format!("{}+{}", whole.name, part.graph.name) };
    reconcile::merge_annotations(&mut whole.annotations, part.graph.annotations);
    reconcile::merge_annotations(&mut model.annotations, part.annotations);
}
