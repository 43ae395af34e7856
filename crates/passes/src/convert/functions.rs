//! Opset conversion of model-local functions.
//!
//! A body's conversion may depend on a call's types, ranks and attributes. The body is therefore converted for each
//! call, and each distinct result becomes a specialised copy of the function (a variant).

use crate::prelude::*;
use crate::wiring::as_function_body;

pub struct Variants {
    families: Vec<Family>,
    names: Names,
}

struct Family {
    original: Function,
    /// Whether some call can go on using the original.
    is_kept: bool,
    variants: Vec<Function>,
}

impl Variants {
    pub fn new(functions: &[Function]) -> Self {
        let family =
            |function: &Function| Family { original: function.clone(), is_kept: false, variants: Vec::new() };
        let names = functions.iter().map(|function| function.name.as_str()).collect();
        Self { families: functions.iter().map(family).collect(), names }
    }

    /// Points a call at a function with this body: the original, an existing variant or a new one.
    pub fn redirect(&mut self, position: usize, mut body: Graph, call: &mut Node) -> Result<()> {
        let Family { original, is_kept, variants } = &mut self.families[position];
        let value_infos = std::mem::take(&mut body.value_infos);
        let nodes = as_function_body(body)?;
        if nodes == original.nodes_for(call) {
            *is_kept = true;
            return Ok(());
        }
        let known =
            variants.iter().find(|variant| variant.nodes == nodes).map(|variant| variant.name.clone());
        call.attributes.clear();
        call.op_type = known.unwrap_or_else(|| {
            let name = self.names.fresh(&original.name);
            let mut variant = Function { name: name.clone(), nodes, value_infos, ..original.clone() };
            (variant.attributes, variant.default_attributes) = Default::default();
            variants.push(variant);
            name
        });
        Ok(())
    }

    /// Replaces the body of a function that the model never calls.
    pub fn replace(&mut self, position: usize, mut body: Graph) -> Result<()> {
        let family = &mut self.families[position];
        family.original.value_infos = std::mem::take(&mut body.value_infos);
        (family.original.nodes, family.is_kept) = (as_function_body(body)?, true);
        Ok(())
    }

    /// Stores the functions in the model. If an original is no longer used, its first variant takes its name.
    pub fn write_into(self, model: &mut Model) {
        let mut renamed = HashMap::new();
        model.functions.clear();
        for Family { original, is_kept, mut variants } in self.families {
            if is_kept {
                model.functions.push(original);
            } else if let Some(first) = variants.first_mut() {
                let name = std::mem::replace(&mut first.name, original.name.clone());
                renamed.insert((original.domain, name), original.name);
            }
            model.functions.append(&mut variants);
        }
        if !renamed.is_empty() {
            model.for_each_node(&mut |node| {
                if let Some(name) = renamed.get(&(node.domain.clone(), node.op_type.clone())) {
                    node.op_type.clone_from(name);
                }
            });
        }
    }
}
