//! Renaming symbolic dimensions that clash. Runtimes assume that equal names mean equal sizes, and so reuse memory.

use super::connect::Link;
use crate::prelude::*;

/// Renames each `dim_param` that an earlier model uses too, unless a connection makes the two equal.
pub fn separate_names(parts: &mut [Model], links: &[Link]) -> Result<()> {
    let all: Vec<Vec<String>> = parts.iter_mut().map(axis_names).collect();
    let (mut taken, mut earlier): (Names, _) =
        (all.iter().flatten().map(String::as_str).collect(), HashSet::new());
    for (index, own) in all.iter().enumerate() {
        let mut joined = HashSet::new();
        for link in links.iter().filter(|link| link.to.model == index) {
            joined.extend(joined_names(parts, link)?);
        }
        let clashes = own.iter().filter(|name| earlier.contains(name) && !joined.contains(*name));
        let renaming: HashMap<_, _> = clashes.map(|name| (name.clone(), taken.fresh(name))).collect();
        for_each_name(&mut parts[index], &mut |name| {
            renaming.get(name).into_iter().for_each(|new| name.clone_from(new))
        });
        earlier.extend(own);
    }
    Ok(())
}

/// The names that both sides of a connection have for one axis.
fn joined_names(parts: &[Model], link: &Link) -> Result<Vec<String>> {
    let [from, to] = [link.from, link.to].map(|port| port.of(parts));
    let (given, wanted) = (from.axes(), to.axes());
    let pairs = given.iter().zip(wanted).enumerate().filter(|_| given.len() == wanted.len());
    let mut shared: Vec<_> =
        pairs.filter_map(|(axis, (a, b))| Some((axis, a.name().filter(|_| a.name() == b.name())?))).collect();
    if !shared.is_empty() {
        // An output may reuse an input's `dim_param` without having that size.
        let mut source = parts[link.from.model].clone();
        let rewriter = GraphRewriter::reopen(&mut source, Trust::Names)?;
        let (inferred, inputs) = (rewriter.dims(&from.name).unwrap_or_default(), &source.graph.inputs);
        let of_inputs: HashSet<_> =
            inputs.iter().flat_map(ValueInfo::axes).filter_map(|axis| axis.name()).collect();
        shared.retain(|&(axis, name)| {
            !of_inputs.contains(name) || inferred.get(axis) == Some(&Dim::named(name))
        });
    }
    Ok(shared.into_iter().map(|(_, name)| name.into()).collect())
}

fn axis_names(model: &mut Model) -> Vec<String> {
    let (mut names, mut seen) = (Vec::new(), Names::default());
    for_each_name(model, &mut |name| names.extend(seen.take(name).then(|| name.clone())));
    names
}

fn for_each_name(model: &mut Model, visit: &mut dyn FnMut(&mut String)) {
    crate::edit::for_each_axis(model, &mut |size| match size {
        AxisSize::Named(name) if !name.is_empty() => visit(name),
        _ => {}
    });
}
