//! Matching the outputs of earlier models to the inputs of later ones.

use std::ops::Range;

use super::ComposeOptions;
use crate::prelude::*;
use crate::wording::{suggest, typed};

/// An input or an output of one of the models.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    pub model: usize,
    is_input: bool,
    position: usize,
}

/// A connection. `from` is an output or, for a shared input, that input in the first model that has it.
pub struct Link {
    pub from: Port,
    pub to: Port,
}

impl Port {
    pub fn input(model: usize, position: usize) -> Self {
        Self { model, is_input: true, position }
    }

    pub fn output(model: usize, position: usize) -> Self {
        Self { model, is_input: false, position }
    }

    pub fn of(self, parts: &[Model]) -> &ValueInfo {
        let graph = &parts[self.model].graph;
        &(if self.is_input { &graph.inputs } else { &graph.outputs })[self.position]
    }

    /// Formats the port as `output of model 1: logits float32[batch, 10]`.
    pub fn describe(self, parts: &[Model]) -> String {
        let side = if self.is_input { "input" } else { "output" };
        format!("{side} of model {}: {}", self.model + 1, typed(self.of(parts)))
    }
}

pub fn outputs(parts: &[Model], models: Range<usize>) -> impl Iterator<Item = Port> {
    models.flat_map(|model| (0..parts[model].graph.outputs.len()).map(move |at| Port::output(model, at)))
}

pub fn inputs(parts: &[Model], models: Range<usize>) -> impl Iterator<Item = Port> {
    models.flat_map(|model| (0..parts[model].graph.inputs.len()).map(move |at| Port::input(model, at)))
}

fn required_inputs(parts: &[Model], model: usize) -> Vec<Port> {
    let defaults: HashSet<&str> = parts[model].graph.weight_names().collect();
    inputs(parts, model..model + 1).filter(|port| !defaults.contains(port.of(parts).name.as_str())).collect()
}

fn listing(error: Error, parts: &[Model], ports: impl IntoIterator<Item = Port>) -> Error {
    ports.into_iter().map(|port| port.describe(parts)).fold(error, Error::with_detail)
}

pub fn find_links(parts: &[Model], how: &ComposeOptions) -> Result<Vec<Link>> {
    let mut links: Vec<Link> = Vec::new();
    match &how.connections {
        None => (1..parts.len()).try_for_each(|model| link_by_names(parts, model, &mut links))?,
        Some(pairs) => {
            for (output, input) in pairs {
                let link = named_link(parts, output, input)?;
                if links.iter().any(|earlier| earlier.to == link.to) {
                    bail!(Input, "the input {input:?} is connected twice");
                }
                links.push(link);
            }
        }
    }
    if how.share_inputs {
        let mut first = HashMap::new();
        for to in (0..parts.len()).flat_map(|model| required_inputs(parts, model)) {
            if links.iter().all(|link| link.to != to) {
                let from = *first.entry(&to.of(parts).name).or_insert(to);
                links.extend((from != to).then_some(Link { from, to }));
            }
        }
    }
    Ok(links)
}

/// Connects outputs to inputs of the same name, or else the only output to the only input.
fn link_by_names(parts: &[Model], model: usize, links: &mut Vec<Link>) -> Result<()> {
    let (earlier, wanted, count) =
        (outputs(parts, 0..model).collect_vec(), required_inputs(parts, model), links.len());
    let open: Vec<Port> =
        earlier.iter().copied().filter(|&port| links.iter().all(|link| link.from != port)).collect();
    let hint = "name the connections, as in `--connect OUTPUT=INPUT`, or put the models side by side";
    for &to in &wanted {
        let name = &to.of(parts).name;
        let named =
            |ports: &[Port]| ports.iter().copied().filter(|port| port.of(parts).name == *name).collect_vec();
        // An unconnected output is preferred to one that already feeds an input.
        match Some(named(&open)).filter(|found| !found.is_empty()).unwrap_or_else(|| named(&earlier))[..] {
            [] => {}
            [from] => links.push(Link { from, to }),
            ref several => {
                let error =
                    err!(Input, "several outputs could feed the input {name:?} of model {}", model + 1);
                return Err(listing(error, parts, several.to_vec()).with_hint(hint));
            }
        }
    }
    match (&open[..], &wanted[..]) {
        _ if links.len() > count => {}
        (&[from], &[to]) => links.push(Link { from, to }),
        _ => {
            let error =
                err!(Input, "cannot tell which output should feed which input of model {}", model + 1);
            return Err(listing(error, parts, open.into_iter().chain(wanted)).with_hint(hint));
        }
    }
    Ok(())
}

/// The candidates with this name, which may have its model's number in front: `2:input`.
fn named(parts: &[Model], ports: impl Iterator<Item = Port>, name: &str, kind: &str) -> Result<Vec<Port>> {
    let candidates = ports.collect_vec();
    let matching =
        |is_meant: &dyn Fn(&Port) -> bool| candidates.iter().copied().filter(is_meant).collect::<Vec<_>>();
    let mut found = matching(&|port| port.of(parts).name == name);
    if found.is_empty() {
        found = matching(&|port| format!("{}:{}", port.model + 1, port.of(parts).name) == name);
    }
    if found.is_empty() {
        let error = err!(Input, "there is no {kind} named {name:?}");
        let error = listing(error, parts, candidates.iter().copied().take(32));
        return Err(suggest(error, name, candidates.iter().map(|port| port.of(parts).name.as_str())));
    }
    Ok(found)
}

fn named_link(parts: &[Model], output: &str, input: &str) -> Result<Link> {
    let sources = named(parts, outputs(parts, 0..parts.len() - 1), output, "output of an earlier model")?;
    let sinks = named(parts, inputs(parts, 1..parts.len()), input, "input of a later model")?;
    let pairs = sources.iter().flat_map(|&from| sinks.iter().map(move |&to| Link { from, to }));
    let mut links: Vec<_> = pairs.filter(|link| link.from.model < link.to.model).collect();
    let candidates = || sources.iter().chain(&sinks).copied();
    match links.pop() {
        Some(link) if links.is_empty() => Ok(link),
        Some(link) => {
            let (from, to) = (link.from.model + 1, link.to.model + 1);
            let error = err!(Input, "there are several ways to connect {output:?} to {input:?}");
            let [output, input] = [link.from, link.to].map(|port| port.of(parts).name.escape_debug());
            Err(listing(error, parts, candidates())
                .with_hint(format!("put each model's number in front, as in `{from}:{output}={to}:{input}`")))
        }
        None => Err(listing(err!(Input, "{output:?} does not come before {input:?}"), parts, candidates())
            .with_hint("list the models in the order in which data goes through them")),
    }
}

pub fn kept_outputs(parts: &[Model], links: &[Link], names: &[String]) -> Result<Vec<Port>> {
    let connected = links.iter().map(|link| link.from).filter(|port| !port.is_input);
    names.iter().map(|name| named(parts, connected.clone(), name, "connected output")).flatten_ok().collect()
}
