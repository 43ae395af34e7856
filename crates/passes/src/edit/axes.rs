//! Edits of declared dimensions and types: `with_dims`, `with_axis` and `with_type`.

use super::free_axis::{FreeAxis, MARKER};
use crate::check::validate;
use crate::extract::no_such_value;
use crate::infer::refresh_shapes;
use crate::prelude::*;
use crate::wording::{its, no_such, suggest, typed};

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

/// Fixes the inputs' symbolic dimensions of these names, and updates the shapes that depend on them.
pub fn with_dims(source: &Model, sizes: &[(String, usize)]) -> Result<Model> {
    let mut model = source.clone();
    let names = source.graph.inputs.iter().flat_map(ValueInfo::axes).filter_map(|axis| axis.name());
    let known = names.sorted().dedup().collect_vec();
    for (name, size) in sizes {
        if !known.contains(&name.as_str()) {
            let error =
                err!(Input, "no input has an axis named {name:?}").with_detail(its("named axes", &known));
            return Err(suggest(error, name, known.into_iter()));
        }
        // On other values the name may stand for another size, so their shapes are inferred instead.
        let (named, size) = (AxisSize::Named(name.clone()), fixed(*size)?);
        let axes = model.graph.inputs.iter_mut().flat_map(|input| &mut input.ty).flat_map(Type::axes_mut);
        axes.filter(|axis| axis.size == named).for_each(|axis| axis.size = size.clone());
    }
    refresh_shapes(&mut model, false)?;
    validate(model, [source])
}

/// Changes the size of one axis in each of these inputs. A negative axis counts from the end.
pub fn with_axis(source: &Model, inputs: &[&str], axis: i64, size: &AxisSize) -> Result<Model> {
    let (mut model, mut freed) = (source.clone(), None);
    if let AxisSize::Value(size) = size {
        fixed((*size).try_into().unwrap_or(0))?;
    }
    for &name in inputs {
        let all: Vec<_> = source.graph.required_inputs().map(typed).collect();
        let unknown = || {
            let names = source.graph.inputs.iter().map(|input| input.name.as_str());
            no_such("input", name, names).with_detail(its("inputs", &all))
        };
        let input = model.graph.inputs.iter_mut().find(|input| input.name == name).ok_or_else(unknown)?;
        let mut axes: Vec<_> = input.ty.iter_mut().flat_map(Type::axes_mut).collect();
        let rank = axes.len();
        let axis = resolve_axis(axis, rank)
            .map_err(|_| err!(Input, "the input {name:?} has no axis {axis}: its rank is {rank}"))?;
        let old = axes[axis].fixed().map(|old| old as i64);
        axes[axis].size = size.clone();
        if let Some(old) = old.filter(|&old| *size != AxisSize::Value(old)) {
            if let Some(other) = freed.filter(|&other| other != old) {
                bail!(
                    Input,
                    "the axis has size {old} in {name:?} and {other} in an earlier input: change them one by one"
                );
            }
            (axes[axis].size, freed) = (AxisSize::Named(MARKER.into()), Some(old));
        }
    }
    if let Some(old) = freed {
        let mut pass = FreeAxis::new(old, size);
        GraphRewriter::new(&model, Trust::Names)?.rewrite(&mut pass, &mut model)?;
        let marked = AxisSize::Named(MARKER.into());
        for_each_axis(&mut model, &mut |own| *own = if *own == marked { size } else { &*own }.clone());
        if model.ir_version < 4 {
            crate::convert::set_ir_version(&mut model, source.ir_version);
        }
    }
    refresh_shapes(&mut model, true)?;
    validate(model, [source])
}

/// Declares the type of a value in any graph. Shape inference needs this to continue after an unknown operator.
pub fn with_type(source: &Model, name: &str, ty: &Type) -> Result<Model> {
    let (mut model, mut is_found) = (source.clone(), false);
    model.for_each_graph(&mut |graph| {
        if graph.defined_names().any(|own| own == name) {
            is_found = true;
            if graph.declarations().all(|value| value.name != name) {
                graph.value_infos.push(ValueInfo::new(name, None));
            }
            for value in graph.declarations_mut().filter(|value| value.name == name) {
                value.ty = Some(ty.clone());
            }
        }
    });
    if !is_found {
        return Err(no_such_value(source, name));
    }
    if source.graph.inputs.iter().any(|input| input.name == name) {
        refresh_shapes(&mut model, true)?;
    }
    validate(model, [source])
}
