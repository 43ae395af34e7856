use sardonyx_tensor::Value;

use crate::prelude::*;

impl Program {
    /// Interprets the program op by op, with no plan and no reuse of memory.
    pub fn evaluate(&self, inputs: &[Value], control: &Cancellation) -> Result<Vec<Value>> {
        let values = self.evaluate_all(inputs, control)?;
        let output = |output: &ValueId| {
            values[output.index()].clone().ok_or_else(|| err!(Invalid, "it lacks an input"))
        };
        self.outputs().iter().map(output).collect()
    }

    /// Interprets the program, and returns every input, constant and computed value, by index.
    pub fn evaluate_all(&self, inputs: &[Value], control: &Cancellation) -> Result<Vec<Option<Value>>> {
        let constant = |value: ValueId| {
            self.fact(value).weight().map(|weight| weight.tensor().map(Value::from)).transpose()
        };
        let mut values = self.values().map(constant).collect::<Result<Vec<_>>>()?;
        for (input, value) in self.inputs().iter().zip(inputs) {
            values[input.index()] = Some(value.clone());
        }
        for node in self.schedule().into_iter().filter_map(|id| self.node(id)) {
            control.check()?;
            let operands: Vec<_> =
                node.inputs.0.iter().map(|input| values[(*input)?.index()].as_ref()).collect();
            let results = evaluate_until(&*node.op, &operands, self.cpu, control)
                .map_err(|error| node.origin.locate(error))?;
            node.outputs
                .iter()
                .zip(results)
                .for_each(|(output, result)| values[output.index()] = Some(result));
        }
        Ok(values)
    }
}
