//! Merging the opsets, IR versions, functions and metadata of composed models.

use sardonyx_graph::{Annotations, domain_name};
use sardonyx_ops::schema;

use crate::convert::{TARGETS, least_ir_version, set_ir_version, try_convert};
use crate::prelude::*;
use crate::standardize::add_missing_imports;

const CONVERTIBLE: [&str; 2] = ["", "ai.onnx.ml"];

/// Converts the models to one version of each domain: the highest, or else another that all of them can reach.
pub fn to_common_versions(sources: &[&Model]) -> Result<Vec<Model>> {
    let mut parts: Vec<Model> = sources.iter().map(|&source| source.clone()).collect();
    parts.iter_mut().for_each(normalize_header);
    let domains = parts.iter().flat_map(|part| &part.opsets).map(|import| import.domain.clone());
    for domain in domains.sorted().dedup() {
        let versions = parts.iter().filter_map(|part| used_version(part, &domain));
        let (Some(lowest), Some(highest)) = (versions.clone().min(), versions.max()) else { continue };
        // Bridges are written for opset 7 and later.
        let floor = if domain.is_empty() { *TARGETS.start() } else { lowest };
        let newest = schema::newest_opset(&domain).unwrap_or(lowest).max(lowest);
        let mut candidates = std::iter::once(highest.max(floor))
            .chain((lowest.max(floor)..highest.min(newest.saturating_add(1))).rev());
        let attempt = |version| {
            let adopted = parts.iter().zip(1..).map(|(part, number)| {
                adopt(part, &domain, version).map_err(|error| error.at(format_args!("model {number}")))
            });
            adopted.collect::<Result<Vec<_>>>()
        };
        let first = attempt(candidates.next().unwrap_or(highest));
        parts = first.or_else(|error| candidates.find_map(|version| attempt(version).ok()).ok_or(error))?;
    }
    Ok(parts)
}

/// Normalises the opset imports, and removes the initializers that IR version 3 lists among the inputs.
fn normalize_header(model: &mut Model) {
    add_missing_imports(model);
    let imported = model.opsets.iter().map(|import| canonical_domain(&import.domain));
    let domains = imported.chain(model.all_nodes().map(|node| canonical_domain(&node.domain))).unique();
    model.opsets =
        domains.filter_map(|domain| Some(OpsetImport::new(domain, model.opset(domain)?))).collect();
    set_ir_version(model, model.ir_version.max(4));
}

/// A domain's version, if it affects the model. It does not if the domain holds only model-local functions.
fn used_version(model: &Model, domain: &str) -> Option<i64> {
    let is_call = |node: &Node| model.functions.iter().any(|function| function.is_called_by(node));
    let is_used = model.all_nodes().any(|node| canonical_domain(&node.domain) == domain && !is_call(node));
    model.opset(domain).filter(|_| is_used || domain.is_empty())
}

/// A copy of the model converted to this version of a domain, if it imports the domain at all.
fn adopt(model: &Model, domain: &str, version: i64) -> Result<Model> {
    let mut model = match used_version(model, domain).filter(|&own| own != version) {
        None => model.clone(),
        Some(own) if !CONVERTIBLE.contains(&domain) => {
            let error = err!(
                Unsupported,
                "it needs version {own} of the domain {domain:?}, and another model needs {version}"
            );
            return Err(
                error.with_hint("sardonyx cannot know how that domain changed; export both with one version")
            );
        }
        Some(_) => try_convert(model, &[OpsetImport::new(domain, version)])?.map_err(|obstacles| {
            let name = domain_name(domain);
            let error =
                err!(Unsupported, "it cannot be converted to opset {version} of {name}, to match the others");
            obstacles.into_iter().fold(error, Error::with_detail)
        })?,
    };
    let imports =
        model.functions.iter_mut().flat_map(|function| &mut function.opsets).chain(&mut model.opsets);
    let is_own = |import: &&mut OpsetImport| canonical_domain(&import.domain) == domain && !domain.is_empty();
    imports.filter(is_own).for_each(|import| import.version = version);
    Ok(model)
}

/// A copy of `part` in the opsets of `whole`, which gets its imports and functions.
pub fn adopt_part(whole: &mut Model, part: &Model) -> Result<Model> {
    let mut part = part.clone();
    for OpsetImport { domain, version } in &whole.opsets {
        part = adopt(&part, canonical_domain(domain), whole.opset(domain).unwrap_or(*version))?;
    }
    merge_definitions(whole, &mut part);
    Ok(part)
}

/// Moves a part's imports and functions into the composed model. A function that clashes is renamed, with its calls.
pub fn merge_definitions(whole: &mut Model, part: &mut Model) {
    for import in &part.opsets {
        if whole.opset(&import.domain).is_none() {
            whole.opsets.push(import.clone());
        }
    }
    let operators = whole.all_nodes().chain(part.all_nodes()).map(|node| node.op_type.as_str());
    let functions = whole.functions.iter().chain(&part.functions).map(|function| function.name.as_str());
    let mut names: Names = functions.chain(operators).collect();
    let is_same =
        |a: &Function, b: &Function| (&a.domain, &a.name, &a.overload) == (&b.domain, &b.name, &b.overload);
    // Renaming a function changes its callers, which may then clash too.
    let clashes = |own: &Function| match whole.functions.iter().find(|other| is_same(own, other)) {
        Some(other) => other != own,
        None => whole.all_nodes().any(|node| own.is_called_by(node)),
    };
    while let Some(position) = part.functions.iter().position(clashes) {
        let (old, name) = (part.functions[position].clone(), names.fresh(&part.functions[position].name));
        part.for_each_node(&mut |node| {
            if old.is_called_by(node) {
                node.op_type.clone_from(&name);
            }
        });
        part.functions[position].name = name;
    }
    part.functions.retain(|own| !whole.functions.iter().any(|other| is_same(own, other)));
    whole.functions.append(&mut part.functions);
}

/// Merges doc strings and metadata. A key that already has another value gets a numeric suffix.
pub fn merge_annotations(whole: &mut Annotations, mut part: Annotations) {
    if !part.doc.is_empty() && part.doc != whole.doc {
        whole.doc = if whole.doc.is_empty() { part.doc } else { format!("{}\n\n{}", whole.doc, part.doc) };
    }
    let mut keys: Names = whole.metadata.iter().map(|(key, _)| key.as_str()).collect();
    for entry in part.metadata {
        if !whole.metadata.contains(&entry) {
            whole.metadata.push((keys.fresh(&entry.0), entry.1));
        }
    }
    whole.opaque.append(&mut part.opaque);
}

pub fn finish(model: &mut Model, sources: &[&Model]) {
    if model.opset("").is_none() && model.all_nodes().any(|node| node.domain.is_empty()) {
        model.opsets.push(OpsetImport::new("", 11));
    }
    let version = sources.iter().map(|source| source.ir_version).fold(least_ir_version(model), i64::max);
    set_ir_version(model, version);
}
