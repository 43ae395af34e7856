//! Model-local functions, which are inlined at each call.

use sardonyx_graph::Function;

use super::Import;
use crate::prelude::*;

impl<'m> Import<'m> {
    pub(super) fn inline(&mut self, function: &'m Function, call: &Node, inputs: &Inputs) -> Result<Values> {
        for (side, given, most) in [
            ("inputs", inputs.0.len(), function.inputs.len()),
            ("outputs", call.outputs.len(), function.outputs.len()),
        ] {
            ensure!(given <= most, "it has {given} {side}, but its function has {most}");
        }
        let parameters = || {
            function.inputs.iter().enumerate().map(|(index, name)| (name.as_str(), inputs.optional(index)))
        };
        self.nodes_left.set(self.nodes_left.get().spend_on_arguments(function, call)?);
        let nodes = function.nodes_for(call);

        let mut body = self.nested(&nodes)?;
        (body.opsets, body.caller) = (&function.opsets, Some(self.program.origin.clone()));
        body.names.extend(parameters().filter_map(|(name, value)| Some((name, value?))));
        // An output that the call leaves out may need an input that it left out too.
        let wanted = function.outputs.iter().zip(&call.outputs).filter(|(_, given)| !given.is_empty());
        std::mem::swap(&mut self.program, &mut body.program);
        let computed = body.compute(wanted.map(|(name, _)| name.as_str()));
        std::mem::swap(&mut self.program, &mut body.program);

        let computed = computed?;
        let value = |name: &String| body.value(name).or(computed.first().copied());
        Ok(function.outputs.iter().map_while(value).collect())
    }
}
