//! Not, IsNaN and IsInf.

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("IsNaN", |_| lowering(is_nan)),
    composite("Not", |_| lowering(|to, inputs| to.not(inputs.get(0)?))).simplifications(&[involution]),
    composite("IsInf", is_inf),
];

fn is_nan(to: &mut Program, inputs: &Inputs) -> Result<ValueId> {
    let x = to.to_real(inputs.get(0)?)?;
    let is_number = to.equal(x, x)?;
    to.not(is_number)
}

fn is_inf(node: &mut NodeReader) -> Result<Lowering> {
    let negative = node.flag("detect_negative", true)?;
    let positive = node.flag("detect_positive", true)?;
    lowering(move |to, inputs| {
        let x = to.to_real(inputs.get(0)?)?;
        let (x, sought) = match (negative, positive) {
            (true, true) => (to.map(UnaryFn::Abs, x)?, f64::INFINITY),
            (true, false) => (x, f64::NEG_INFINITY),
            (false, true) => (x, f64::INFINITY),
            (false, false) => (x, f64::NAN),
        };
        to.equal(x, sought)
    })
}
