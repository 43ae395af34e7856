use super::Binary;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("Max", variadic)
        .adapters(&[BROADCASTING, down(12, extreme_of_integers)])
        .gradient(extreme_backward)
        .with_properties(Properties::SELECTS),
    composite("Mean", variadic).adapters(&[BROADCASTING]),
    composite("Min", variadic)
        .adapters(&[BROADCASTING, down(12, extreme_of_integers)])
        .gradient(extreme_backward)
        .with_properties(Properties::SELECTS),
    composite("Sum", variadic).adapters(&[BROADCASTING]).gradient(super::binary::sum_backward),
];

/// The sum, mean, minimum or maximum of any number of inputs.
fn variadic(node: &mut NodeReader) -> Result<Lowering> {
    let combine = match node.op_type() {
        "Min" => Binary::MIN,
        "Max" => Binary::MAX,
        _ => Binary::ADD,
    };
    let averages = node.op_type() == "Mean";
    lowering_in_f32(move |to, inputs| {
        let count = inputs.0.len();
        let result = (1..count)
            .try_fold(inputs.get(0)?, |result, next| to.add(combine, [result, inputs.get(next)?]))?;
        if averages { to.over(result, count as f64) } else { Ok(result) }
    })
}

const BROADCASTING: Adapter = down(8, |cx| {
    let shapes = cx.node.inputs.iter().map(|name| cx.dims(name)).collect::<Result<Vec<_>>>()?;
    if shapes.iter().all(|shape| *shape == shapes[0]) { Ok(()) } else { cx.lacks("broadcasting") }
});

/// Decomposes Min and Max of 32- and 64-bit integers into Where, because a cast to float may lose digits.
fn extreme_of_integers(cx: &mut Rewrite) -> Result<()> {
    let mut best = cx.input(0);
    if !cx.dtype(&best).is_ok_and(|dtype| dtype.is_integer() && dtype.bits() >= 32) {
        return Ok(());
    }
    let comparison = if cx.node.is("Max") { "Greater" } else { "Less" };
    for index in 1..cx.node.inputs.len() {
        let other = cx.input(index);
        best = op!(cx, Where(op!(cx, (comparison)(other, best))?, other, best))?;
    }
    cx.replace_with([best])
}

/// Inputs that tie share the gradient equally.
fn extreme_backward(cx: &mut Backward) -> Result<()> {
    let (_, y, g) = cx.input_output_and_grad()?;
    let (node, dtype) = (cx.node, cx.dtype(y)?);
    let chosen = node.inputs.iter().map(|x| is_extreme(cx, x, y)).collect::<Result<Vec<_>>>()?;
    let counts = chosen.iter().map(|chosen| cx.cast(chosen, dtype)).collect::<Result<Vec<_>>>()?;
    let share = op!(cx, Div(g, op!(cx, Sum(..counts))?))?;
    chosen
        .iter()
        .enumerate()
        .try_for_each(|(input, chosen)| cx.set_broadcast_grad(input, |cx| op!(cx, Where(chosen, share, 0.0))))
}

/// A mask of the elements of `x` that equal the maximum or minimum `extreme`. A NaN always counts.
pub fn is_extreme(cx: &mut Backward, x: &str, extreme: &str) -> Result<String> {
    op!(cx, Or(op!(cx, Equal(x, extreme))?, op!(cx, IsNaN(x))?))
}
