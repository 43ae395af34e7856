//! Changing what a model says of its sizes.

use sardonyx_graph::Symbol;

use crate::check::vouch;

use crate::extract::no_such_value;
use crate::infer::refresh_shapes;
use crate::prelude::*;
use crate::wiring::prune;
use crate::wording::{its, suggest, typed};

/// Visits each axis of each declared type.
pub fn for_each_axis(model: &mut Model, visit: &mut dyn FnMut(&mut AxisSize)) {
    let mut of_value = |value: &mut ValueInfo| {
        value.ty.iter_mut().flat_map(Type::axes_mut).for_each(|axis| visit(&mut axis.size))
    };
    model.for_each_graph(&mut |graph| graph.declarations_mut().for_each(&mut of_value));
    model.functions.iter_mut().flat_map(|function| &mut function.value_infos).for_each(of_value);
}

fn fixed(size: usize) -> Result<AxisSize> {
    let size = i64::try_from(size).ok().filter(|&size| size > 0);
    size.map(AxisSize::Value)
        .ok_or_else(|| err!(Input, "the size of an axis must be positive, and fit in 63 bits"))
}

/// Fixes the axes of the inputs that have these names, and with them all that follows from them.
pub fn with_dims(source: &Model, sizes: &[(String, usize)]) -> Result<Model> {
    let mut model = source.clone();
    let shapes = model.graph.inputs.iter().filter_map(|input| input.ty.as_ref()?.shape());
    let mut known: Vec<String> = shapes.flatten().filter_map(|axis| axis.name().map(String::from)).collect();
    known.sort_unstable();
    known.dedup();
    for (name, size) in sizes {
        if !known.contains(name) {
            let error =
                err!(Input, "no input has an axis named {name:?}").with_detail(its("named axes", &known));
            return Err(suggest(error, name, known.iter().map(String::as_str)));
        }
        // Elsewhere the name may stand for another size, so those are inferred.
        let (named, size) = (AxisSize::Named(name.clone()), fixed(*size)?);
        let axes = model.graph.inputs.iter_mut().flat_map(|input| &mut input.ty).flat_map(Type::axes_mut);
        axes.filter(|axis| axis.size == named).for_each(|axis| axis.size = size.clone());
    }
    refresh_shapes(&mut model, false)?;
    vouch(model, [source])
}

/// With another size for one axis of each of these inputs. The axis counts from the end if it is negative.
pub fn with_axis(source: &Model, inputs: &[&str], axis: i64, size: &AxisSize) -> Result<Model> {
    let (mut model, mut freed) = (source.clone(), None);
    if let AxisSize::Value(size) = size {
        fixed((*size).try_into().unwrap_or(0))?;
    }
    // While its path is followed, the axis has a name that nothing else has.
    let marker = "\0";
    for &name in inputs {
        let all: Vec<_> = source.graph.required_inputs().map(typed).collect();
        let unknown = || {
            let error = err!(Input, "the model has no input named {name:?}").with_detail(its("inputs", &all));
            suggest(error, name, source.graph.inputs.iter().map(|input| input.name.as_str()))
        };
        let input = model.graph.inputs.iter_mut().find(|input| input.name == name).ok_or_else(unknown)?;
        let mut axes: Vec<_> = input.ty.iter_mut().flat_map(Type::axes_mut).collect();
        let rank = axes.len();
        let axis = resolve_axis(axis, rank)
            .map_err(|_| err!(Input, "the input {name:?} has no axis {axis}: its rank is {rank}"))?;
        let old = axes[axis].fixed().map(|old| old as i64);
        axes[axis].size = size.clone();
        if let Some(old) = old.filter(|&old| *size != AxisSize::Value(old)) {
            (axes[axis].size, freed) = (AxisSize::Named(marker.into()), Some(old));
        }
    }
    if let Some(old) = freed {
        let mut pass = Loosen { size: Dim::named(marker), old };
        Draft::new(&model, Trust::Names)?.rewrite(&mut pass, &mut model)?;
        let marked = AxisSize::Named(marker.into());
        for_each_axis(&mut model, &mut |own| *own = if *own == marked { size } else { &*own }.clone());
        if model.ir_version < 4 {
            crate::convert::set_ir_version(&mut model, source.ir_version);
        }
    }
    refresh_shapes(&mut model, true)?;
    vouch(model, [source])
}

const EXPORT_AGAIN: &str = "export the model again with this axis dynamic";

/// Exporters write the size of a fixed axis into each Reshape that it goes through.
struct Loosen {
    size: Dim,
    old: i64,
}

impl Loosen {
    fn varies(&self, size: &Dim) -> bool {
        let mut found = false;
        size.visit_symbols(&mut |symbol| found |= Some(symbol) == self.size.as_symbol());
        found
    }

    fn before(&self, size: &Dim) -> Option<i64> {
        size.evaluate(&|symbol: &Symbol| (Some(symbol) == self.size.as_symbol()).then_some(self.old))
    }

    /// The new shape for a Reshape, if it has a constant one that holds the old size.
    fn loosened(&self, draft: &Draft, node: &Node) -> Result<Option<Vec<i64>>> {
        let (Some(x), Some(shape), true) = (node.input(0), node.input(1), node.is("Reshape")) else {
            return Ok(None);
        };
        let (Ok(given), Ok(mut asked)) = (draft.dims(x), draft.ints(shape)) else { return Ok(None) };
        let varying: Vec<usize> = (0..given.len()).filter(|&axis| self.varies(&given[axis])).collect();
        let is_kept = |axis: usize| {
            asked.get(axis).is_some()
                && (0..=axis).all(|at| asked[at] == 0 || self.before(&given[at]) == Some(asked[at]))
        };
        if varying.is_empty() {
            return Ok(None);
        }
        let (has_rest, allows_zero) = (asked.contains(&-1), node.attribute("allowzero") == Some(&1.into()));
        if varying.iter().all(|&axis| is_kept(axis)) && !(allows_zero && asked.contains(&0)) {
            varying.iter().for_each(|&axis| asked[axis] = 0);
            return Ok(Some(asked));
        }
        // The axis is merged with others, or has moved: it is the size that starts where it does.
        let start = given[..varying[0]].iter().try_fold(1i64, |count, size| count.checked_mul(size.known()?));
        let starts = asked
            .iter()
            .scan(1i64, |count, &size| Some(std::mem::replace(count, count.saturating_mul(size))));
        let mut holders = starts
            .zip(&asked)
            .enumerate()
            .filter(|(_, (at, size))| Some(*at) == start && **size % self.old == 0);
        match holders.next().map(|(axis, _)| axis) {
            _ if has_rest => Ok(None),
            Some(axis) if varying.len() == 1 && (axis == 0 || self.old > 1) => {
                asked[axis] = -1;
                Ok(Some(asked))
            }
            _ => Err(err!(
                Unsupported,
                "{node} has the old size written into its shape {asked:?}, and it is not clear where"
            )
            .with_hint(EXPORT_AGAIN)),
        }
    }
}

impl Pass for Loosen {
    fn node(&mut self, draft: &mut Draft, mut node: Node) -> Result<()> {
        let loosened = self.loosened(draft, &node)?;
        if let Some(shape) = loosened.filter(|shape| draft.ints(&node.inputs[1]).as_ref() != Ok(shape)) {
            draft.stem = node.named_outputs().next().unwrap_or_default().into();
            node.inputs[1] = draft.constant(Tensor::vector(shape));
            node.remove_attribute("allowzero");
        }
        draft.visit(self, &mut node)?;
        // Any other node that meets the axis with a fixed size would fail, or broadcast, at every other size.
        let varies =
            |name: &str| draft.dims(name).is_ok_and(|shape| shape.iter().any(|size| self.varies(size)));
        let is_fixed = |name: &str| draft.fact(name).is_some_and(|fact| fact.count().is_some());
        let keeps_axes =
            ["Add", "Concat", "Div", "Mul", "Reshape", "Sub", "Where"].iter().any(|op_type| node.is(op_type));
        if keeps_axes && node.used_names().any(varies) && node.named_outputs().all(is_fixed) {
            return Err(
                err!(Unsupported, "{node} works only at the old size of the axis").with_hint(EXPORT_AGAIN)
            );
        }
        if let Some(callee) = draft.known.definitions.callee(&node) {
            let function = draft.known.definitions.functions()[callee].clone();
            let body = draft.rewrite_function(self, &function, Some(&node))?;
            if !body.initializers.is_empty() {
                let error = err!(Unsupported, "{function} has the old size written into a Reshape");
                return Err(error.with_hint(EXPORT_AGAIN));
            }
        }
        draft.push(node);
        Ok(())
    }

    fn finish(&mut self, draft: &mut Draft, graph: &mut Graph) -> Result<()> {
        prune(graph, |name| draft.uses(name) == Some(0));
        Ok(())
    }
}

/// With a declared type for a value of any graph. Nothing is inferred after an unknown operator without one.
pub fn with_type(source: &Model, name: &str, ty: &Type) -> Result<Model> {
    let (mut model, mut is_found) = (source.clone(), false);
    model.for_each_graph(&mut |graph| {
        if graph.defined_names().any(|own| own == name) {
            is_found = true;
            if graph.declarations().all(|value| value.name != name) {
                graph.value_infos.push(ValueInfo::new(name, None));
            }
            graph
                .declarations_mut()
                .filter(|value| value.name == name)
                .for_each(|value| value.ty = Some(ty.clone()));
        }
    });
    if !is_found {
        return Err(no_such_value(source, name));
    }
    if source.graph.inputs.iter().any(|input| input.name == name) {
        refresh_shapes(&mut model, true)?;
    }
    vouch(model, [source])
}
