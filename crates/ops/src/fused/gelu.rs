use crate::elementwise::activation::swish;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("BiasGelu", gelu).in_domain(MICROSOFT),
    composite("FastGelu", gelu).in_domain(MICROSOFT),
    composite("Gelu", gelu).in_domain(MICROSOFT),
    composite("QuickGelu", quick_gelu).in_domain(MICROSOFT),
];

/// GELU, exact or by the tanh approximation, of the data plus an optional bias.
fn gelu(node: &mut NodeReader) -> Result<Lowering> {
    let function = if node.op_type() == "FastGelu" { UnaryFn::GeluTanh } else { UnaryFn::Gelu };
    lowering_in_f32(move |to, inputs| {
        let x = to.add_bias(inputs.get(0)?, inputs.optional(1), Require::OnePerChannel("its bias"))?;
        to.map(function, x)
    })
}

fn quick_gelu(node: &mut NodeReader) -> Result<Lowering> {
    let alpha = node.float("alpha")?.unwrap_or(1.702);
    lowering_in_f32(move |to, inputs| swish(to, inputs.get(0)?, alpha))
}
