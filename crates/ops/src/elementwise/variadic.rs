use smallvec::smallvec;

use super::Binary;
use crate::prelude::*;

/// The sum, mean, minimum or maximum of any number of inputs.
pub struct Variadic {
    combine: Binary,
    averages: bool,
}

impl Read for Variadic {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let combine = match node.op_type() {
            "Min" => Binary::MIN,
            "Max" => Binary::MAX,
            _ => Binary::ADD,
        };
        Ok(Self { combine, averages: node.op_type() == "Mean" })
    }
}

impl Lower for Variadic {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let first = inputs.get(0)?;
        let mut result = to.widen(first)?;
        for index in 1..inputs.0.len() {
            let next = to.widen(inputs.get(index)?)?;
            result = to.add(self.combine, [result, next])?;
        }
        if self.averages {
            let count = to.scalar(inputs.0.len() as f64, to.dtype(result))?;
            result = to.add(Binary::DIV, [result, count])?;
        }
        Ok(smallvec![to.cast(result, to.dtype(first))?])
    }
}
