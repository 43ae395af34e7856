//! Imports a model into a program whose weights are all packed or read, so that it no longer needs the file.
//! Only a very large table of external data is left to be read as runs need it.

use std::collections::HashMap;
use std::sync::Arc;

use sardonyx_graph::{Model, ValueInfo, Weight};
use sardonyx_kernels::Cpu;
use sardonyx_ops::import::Import;

use crate::Options;
use crate::bodies::replace_bodies;
use crate::optimize::{Packer, Sensitive, prepack};
use crate::prelude::*;

/// A program whose inputs are the required ones, and then those that have defaults.
pub struct Loaded {
    pub program: Arc<Program>,
    pub inputs: Vec<ValueInfo>,
    pub defaults: Vec<ValueInfo>,
    pub default_values: Vec<Tensor>,
    pub outputs: Vec<ValueInfo>,
}

pub fn load(model: &Model, options: &Options) -> Result<Loaded> {
    let cpu = Cpu { strict: options.strict || !options.optimize, ..Cpu::new(options.threads)? };
    let graph = &model.graph;
    let mut import = Import::new(model, sardonyx_ops::new_program(cpu), &options.custom.0)?;
    let (mut inputs, mut defaults, mut default_values) = (Vec::new(), Vec::new(), Vec::new());
    let mut optional = Vec::new();
    for input in &graph.inputs {
        match import.value(&input.name).map(|value| import.program.fact(value).weight().cloned()) {
            Some(Some(weight)) => optional.push((input, weight)),
            Some(None) => return Err(err!(Invalid, "the model lists its input {:?} twice", input.name)),
            None => {
                import.add_input(&input.name, declared_fact(input, false)?);
                inputs.push(input.clone());
            }
        }
    }
    for (input, weight) in optional {
        // If a weight does not match its declared type, a valid override cannot be told from a wrong one, so it stays
        // constant.
        if let Some(fact) = declared_fact(input, false).ok().filter(|fact| describes(fact, &weight)) {
            import.add_input(&input.name, fact);
            defaults.push(input.clone());
            default_values.push(weight.tensor()?);
        }
    }

    let names: Vec<&str> = match &options.outputs {
        Some(names) => names.iter().map(String::as_str).collect(),
        None => graph.outputs.iter().map(|output| output.name.as_str()).collect(),
    };
    let positions = import.nodes_for(names.iter().copied())?;
    import.check_supported(&positions)?;
    positions.into_iter().try_for_each(|position| import.add_node(position))?;
    let declarations: HashMap<&str, &ValueInfo> =
        graph.outputs.iter().rev().map(|output| (output.name.as_str(), output)).collect();
    let mut outputs = Vec::new();
    for name in names {
        let declared = declarations.get(name).copied();
        let value = import.value(name).ok_or_else(|| match declared {
            Some(_) => err!(Invalid, "nothing in the model computes its output {name:?}"),
            None => err!(Input, "the model has no value named {name:?}"),
        })?;
        import.program.add_output(value);
        let mut output = declared.cloned().unwrap_or_else(|| ValueInfo::new(name, None));
        output.ty.get_or_insert_with(|| import.program.fact(value).to_type());
        outputs.push(output);
    }
    let mut program = import.program;
    materialize_weights(&mut program, &mut Packer::default())?;
    Ok(Loaded { program: program.into(), inputs, defaults, default_values, outputs })
}

/// Packs or reads every weight, in the program's bodies too.
fn materialize_weights(program: &mut Program, packer: &mut Packer) -> Result<()> {
    prepack(program, packer)?;
    let mut sensitive = None;
    replace_bodies(program, |outer, node, body| {
        let mut inner = Program::clone(&body.program);
        inner.has_sensitive_outputs =
            sensitive.get_or_insert_with(|| Sensitive::of(outer)).covers_body(node, body);
        materialize_weights(&mut inner, packer)?;
        Ok(Body { program: inner.into(), ..body.clone() })
    })?;
    packer.read(program)
}

fn describes(fact: &Fact, weight: &Weight) -> bool {
    let fits = |shape: &Dims| may_be_equal(shape, &dims_of(weight.shape()));
    fact.container.is_none() && fact.dtype == weight.dtype() && fact.shape.as_ref().is_some_and(fits)
}
