//! Shape arithmetic: replaces the chains of Shape, Gather and Concat that exporters write with the expressions that they compute.

use sardonyx_ops::shape::{Reshape, Shape};

use crate::fused::{Bindings, Evaluate, Guard};
use crate::prelude::*;

/// Also adds a guard for each assumption that the shape rules made.
pub fn run(program: &mut Program) -> Result<()> {
    let mut replacements = Vec::new();
    for value in program.values() {
        let (Contents::Sizes(sizes), Some(node)) = (&program.fact(value).contents, program.producer(value))
        else {
            continue;
        };
        let is_whole_shape =
            node.op.downcast() == Some(&Shape::default()) && defines_a_symbol(program, node.inputs.get(0)?);
        if is_whole_shape || sizes.iter().any(Dim::is_unknown) {
            continue;
        }
        let sizes = sizes.to_vec();
        program.origin = node.origin.clone();
        let shape = program.shape(value).unwrap_or_default().iter().filter_map(Dim::size).collect();
        let (bindings, inputs) = bind(program, &sizes)?;
        replacements.push((value, program.add(Evaluate { sizes, shape, bindings }, inputs)?));
    }
    for (assumption, origin) in program.take_assumptions().into_iter().unique_by(|(made, _)| made.clone()) {
        program.origin = origin;
        let (bindings, inputs) = bind(program, &[assumption.0.clone(), assumption.1.clone()])?;
        Box::new(Guard { assumption, bindings }).lower(program, &inputs.into_iter().collect())?;
    }
    // A replacement removes unused nodes, so the new values are held as outputs until all are in place.
    let held = program.outputs().len();
    replacements.iter().for_each(|&(_, new)| program.add_output(new));
    replacements.into_iter().for_each(|(old, new)| super::replace(program, old, new));
    program.truncate_outputs(held);
    program.eliminate_dead_code();
    Ok(())
}

/// Reshapes a value in a specialised plan, if the sizes depend on nothing but the shapes of the program's inputs.
pub fn reshape_to(program: &mut Program, value: ValueId, sizes: &[Dim]) -> Result<Option<ValueId>> {
    let mut is_given = !sizes.iter().any(Dim::is_unknown);
    for size in sizes {
        size.visit_symbols(&mut |symbol| {
            is_given &=
                program.definition(symbol).is_some_and(|(source, _)| program.inputs().contains(&source))
        });
    }
    if !is_given {
        return Ok(None);
    }
    let (bindings, inputs) = bind(program, sizes)?;
    let shape =
        program.add(Evaluate { sizes: sizes.to_vec(), shape: [sizes.len()][..].into(), bindings }, inputs)?;
    program.add(Reshape { allow_zero: true }, [value, shape]).map(Some)
}

fn defines_a_symbol(program: &Program, value: ValueId) -> bool {
    let mut defines = false;
    for size in program.shape(value).unwrap_or_default() {
        size.visit_symbols(&mut |symbol| {
            defines |= program.definition(symbol).is_some_and(|(source, _)| source == value)
        });
    }
    defines
}

/// Adds the Shape nodes that hold the symbols of `dims`, and says which element of which holds each symbol.
fn bind(program: &mut Program, dims: &[Dim]) -> Result<(Bindings, Vec<ValueId>)> {
    let mut symbols = Vec::new();
    dims.iter().for_each(|dim| dim.visit_symbols(&mut |symbol| symbols.push(symbol.clone())));
    let (mut bindings, mut shapes, user) = (Bindings::default(), Vec::new(), program.origin.clone());
    for symbol in symbols.into_iter().sorted().dedup() {
        let (value, axis) =
            program.definition(&symbol).ok_or_else(|| err!(Invalid, "nothing defines {symbol:?}"))?;
        // The Shape node runs right after the value's producer, so that it does not keep the value alive.
        program.origin = program.producer(value).map(|node| node.origin.clone()).unwrap_or_default();
        let shape = program.add(Shape::default(), [value])?;
        let input = shapes.iter().position(|&known| known == shape).unwrap_or(shapes.len());
        shapes.extend((input == shapes.len()).then_some(shape));
        bindings.0.push((symbol, input, axis));
    }
    program.origin = user;
    Ok((bindings, shapes))
}
