//! Matching the outputs of earlier models to the inputs of later ones.

use super::Composition;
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
        format!(
            "{} of model {}: {}",
            if self.is_input { "input" } else { "output" },
            self.model + 1,
            typed(self.of(parts))
        )
    }
}

fn outputs(parts: &[Model], models: std::ops::Range<usize>) -> Vec<Port> {
    models
        .flat_map(|model| {
            (0..parts[model].graph.outputs.len()).map(move |position| Port::output(model, position))
        })
        .collect()
}

fn inputs(parts: &[Model], model: usize) -> impl Iterator<Item = Port> + use<> {
    (0..parts[model].graph.inputs.len()).map(move |position| Port::input(model, position))
}

fn required_inputs(parts: &[Model], model: usize) -> Vec<Port> {
    let defaults: HashSet<&str> = parts[model].graph.weight_names().collect();
    inputs(parts, model).filter(|port| !defaults.contains(port.of(parts).name.as_str())).collect()
}

fn listing(error: Error, parts: &[Model], ports: impl IntoIterator<Item = Port>) -> Error {
    ports.into_iter().map(|port| port.describe(parts)).fold(error, Error::with_detail)
}

pub fn find_links(parts: &[Model], how: &Composition) -> Result<Vec<Link>> {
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
    if how.shares_inputs {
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
    let (earlier, wanted, count) = (outputs(parts, 0..model), required_inputs(parts, model), links.len());
    let open: Vec<Port> =
        earlier.iter().copied().filter(|&port| links.iter().all(|link| link.from != port)).collect();
    let hint = "name the connections, as in `--connect OUTPUT=INPUT`, or put the models side by side";
    for &to in &wanted {
        let named = |ports: &[Port]| -> Vec<Port> {
            ports.iter().copied().filter(|port| port.of(parts).name == to.of(parts).name).collect()
        };
        // An unconnected output is preferred to one that already feeds an input.
        match Some(named(&open)).filter(|found| !found.is_empty()).unwrap_or_else(|| named(&earlier))[..] {
            [] => {}
            [from] => links.push(Link { from, to }),
            ref several => {
                let error = err!(
                    Input,
                    "several outputs could feed the input {:?} of model {}",
                    to.of(parts).name,
                    model + 1
                );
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
fn named(parts: &[Model], candidates: Vec<Port>, name: &str, kind: &str) -> Result<Vec<Port>> {
    let matching =
        |is_meant: &dyn Fn(&Port) -> bool| candidates.iter().copied().filter(is_meant).collect::<Vec<_>>();
    let mut found = matching(&|port| port.of(parts).name == name);
    if found.is_empty() {
        found = matching(&|port| format!("{}:{}", port.model + 1, port.of(parts).name) == name);
    }
    if found.is_empty() {
        let error = listing(
            err!(Input, "there is no {kind} named {name:?}"),
            parts,
            candidates.iter().copied().take(32),
        );
        return Err(suggest(error, name, candidates.iter().map(|port| port.of(parts).name.as_str())));
    }
    Ok(found)
}

fn named_link(parts: &[Model], output: &str, input: &str) -> Result<Link> {
    let sources = named(parts, outputs(parts, 0..parts.len() - 1), output, "output of an earlier model")?;
    let sinks = named(
        parts,
        (1..parts.len()).flat_map(|model| inputs(parts, model)).collect(),
        input,
        "input of a later model",
    )?;
    let pairs = sources.iter().flat_map(|&from| sinks.iter().map(move |&to| Link { from, to }));
    let mut links: Vec<_> = pairs.filter(|link| link.from.model < link.to.model).collect();
    let candidates = || sources.iter().chain(&sinks).copied();
    match links.pop() {
        Some(link) if links.is_empty() => Ok(link),
        Some(link) => {
            let (from, to) = (link.from.model + 1, link.to.model + 1);
            let error = listing(
                err!(Input, "there are several ways to connect {output:?} to {input:?}"),
                parts,
                candidates(),
            );
            let [output, input] = [link.from, link.to].map(|port| port.of(parts).name.escape_debug());
            Err(error
                .with_hint(format!("put each model's number in front, as in `{from}:{output}={to}:{input}`")))
        }
        None => Err(listing(err!(Input, "{output:?} does not come before {input:?}"), parts, candidates())
            .with_hint("list the models in the order in which data goes through them")),
    }
}

pub fn kept_outputs(parts: &[Model], links: &[Link], names: &[String]) -> Result<Vec<Port>> {
    let connected: Vec<Port> = links.iter().map(|link| link.from).filter(|port| !port.is_input).collect();
    let kept = names.iter().map(|name| named(parts, connected.clone(), name, "connected output"));
    Ok(kept.collect::<Result<Vec<_>>>()?.concat())
}
