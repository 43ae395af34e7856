use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use clap::Args;
use sardonyx::{DType, Dim, Model, Node, PlanStep, Port, Result, Session, TypeKind, Weight};
use serde_json::{Value as Json, json};

use crate::text::{counted, domain_name, grouped, print, table};

/// The most characters of a description or a metadata value that are shown as text.
const LONGEST: usize = 100;

#[derive(Args)]
pub struct Inspect {
    /// An .onnx file
    model: PathBuf,

    /// Also list every weight and node, with types, attributes and small constants
    #[arg(long)]
    nodes: bool,

    /// Also list the steps that a run takes, after the optimiser
    #[arg(long)]
    plan: bool,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

struct Report<'a> {
    model: &'a Model,
    with_nodes: bool,
    plan: Option<Vec<PlanStep>>,
    /// Worked out only if something will show it.
    inferred: HashMap<String, Port>,
}

impl Inspect {
    pub fn execute(&self) -> Result<()> {
        let model = Model::load(&self.model)?;
        let needs_types = (self.nodes && self.json) || model.outputs().iter().any(is_vague);
        let values = needs_types.then(|| model.graph().values()).into_iter().flatten();
        let inferred = values.map(|value| (value.name().to_owned(), value.port().clone())).collect();
        let plan = self.plan.then(|| Session::new(&model)?.plan()).transpose()?;
        let report = Report { plan, model: &model, with_nodes: self.nodes, inferred };
        if self.json { print(report.json()) } else { print(report.text()) }
    }
}

impl Report<'_> {
    /// As declared, unless that says little.
    fn outputs(&self) -> impl Iterator<Item = &Port> {
        self.model.outputs().iter().map(|declared| {
            let inferred = self.inferred.get(declared.name());
            inferred.filter(|inferred| is_vague(declared) && inferred.dtype().is_some()).unwrap_or(declared)
        })
    }

    /// The most used first.
    fn operators(&self) -> Vec<(String, usize)> {
        let mut counts = BTreeMap::new();
        self.model.all_nodes().for_each(|node| *counts.entry(operator(node)).or_default() += 1);
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|&(_, count)| Reverse(count));
        counts
    }

    fn results(&self, node: Node) -> Vec<&Port> {
        node.outputs().filter_map(|name| self.inferred.get(name)).collect()
    }

    fn opsets(&self) -> impl Iterator<Item = (&str, i64)> {
        self.model.opsets().into_iter().map(|(domain, version)| (domain_name(domain), version))
    }

    fn text(&self) -> String {
        let model = self.model;
        let opsets: Vec<_> = self.opsets().map(|(domain, version)| format!("{domain} {version}")).collect();
        let facts = [
            ("name", model.name().to_owned()),
            ("description", shortened(model.description())),
            ("producer", format!("{} {}", model.producer_name(), model.producer_version()).trim().to_owned()),
            ("IR version", model.ir_version().to_string()),
            ("opsets", opsets.join(", ")),
            ("parameters", grouped(model.parameter_count())),
            ("nodes", grouped(model.all_nodes().count() as u64)),
        ];
        let facts = facts.into_iter().filter(|fact| !fact.1.is_empty());
        let port = |port: &Port| vec![port.name().to_owned(), port.ty().to_string()];
        let mut inputs = table("<<", model.inputs().iter().map(port));
        if let count @ 1.. = model.optional_inputs().len() {
            let separator = if inputs.is_empty() { "" } else { "\n" };
            inputs += &format!("{separator}  and {} that may be overridden", counted(count, "weight"));
        }
        let operators = self.operators().into_iter().map(|(name, count)| vec![name, grouped(count as u64)]);
        let mut sections = vec![
            ("Model", table("<<", facts.map(|(name, value)| vec![name.to_owned(), value]))),
            (
                "Metadata",
                table("<<", model.metadata().map(|(key, value)| vec![key.to_owned(), shortened(value)])),
            ),
            ("Inputs", inputs),
            ("Outputs", table("<<", self.outputs().map(port))),
            ("Operators", table("<>", operators)),
        ];
        if self.with_nodes {
            sections.push(("Nodes", table("<", model.to_string().lines().map(|line| vec![line.to_owned()]))));
        }
        let step = |step: &PlanStep| {
            vec![
                step.outputs.join(", "),
                format!("{}({})", step.kernel, step.inputs.join(", ")),
                step.node.clone(),
            ]
        };
        sections.push(("Plan", table("<<<", self.plan.iter().flatten().map(step))));
        let sections = sections.iter().filter(|(_, body)| !body.is_empty());
        sections.map(|(title, body)| format!("{title}\n{body}")).collect::<Vec<_>>().join("\n\n")
    }

    fn json(&self) -> Json {
        let model = self.model;
        let mut report = json!({
            "name": model.name(),
            "description": model.description(),
            "producer": { "name": model.producer_name(), "version": model.producer_version() },
            "ir_version": model.ir_version(),
            "opsets": self.opsets().collect::<Json>(),
            "parameters": model.parameter_count(),
            "node_count": model.all_nodes().count(),
            "metadata": model.metadata().collect::<Json>(),
            "inputs": model.inputs().iter().map(port_json).collect::<Json>(),
            "optional_inputs": model.optional_inputs().iter().map(port_json).collect::<Json>(),
            "outputs": self.outputs().map(port_json).collect::<Json>(),
            "operators": self.operators().into_iter().collect::<Json>(),
        });
        if self.with_nodes {
            let weight =
                |w: Weight| json!({ "name": w.name(), "dtype": w.dtype().name(), "shape": w.shape() });
            let node = |node: Node| {
                json!({
                    "name": node.name(), "domain": node.domain(), "op_type": node.op_type(),
                    "inputs": node.inputs().collect::<Json>(),
                    "outputs": self.results(node).into_iter().map(port_json).collect::<Json>(),
                })
            };
            report["weights"] = model.weights().map(weight).collect();
            report["nodes"] = model.nodes().map(node).collect();
        }
        if let Some(plan) = &self.plan {
            let step = |step: &PlanStep| json!({ "kernel": step.kernel, "node": step.node, "inputs": step.inputs, "outputs": step.outputs });
            report["plan"] = plan.iter().map(step).collect();
        }
        report
    }
}

fn is_vague(port: &Port) -> bool {
    matches!(port.ty().kind(), TypeKind::Tensor | TypeKind::Unknown)
        && port.dtype().zip(port.shape()).is_none()
}

fn operator(node: Node) -> String {
    match node.domain() {
        "" => node.op_type().to_owned(),
        domain => format!("{domain}:{}", node.op_type()),
    }
}

fn shortened(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

fn port_json(port: &Port) -> Json {
    let dim = |dim| match dim {
        Dim::Fixed(size) => json!(size),
        Dim::Named(name) => json!(name),
        _ => Json::Null,
    };
    let shape = port.shape().map(|shape| shape.into_iter().map(dim).collect::<Json>());
    json!({ "name": port.name(), "type": port.ty().to_string(), "dtype": port.dtype().map(DType::name), "shape": shape })
}
