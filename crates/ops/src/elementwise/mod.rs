//! Operators whose every output element comes from the input elements at the same place.

mod activation;
mod binary;
mod binary_op;
mod bitwise;
mod clip;
mod logic;
mod remainder;
mod select;
mod unary;
mod variadic;
mod zip;

pub use binary_op::Binary;
pub use select::Where;
pub(crate) use unary::Function;
pub use unary::Unary;
pub(crate) use unary::function_named;
pub(crate) use zip::zip;

use crate::prelude::*;
use crate::registry::{Entry, entry};

/// The shape that all the inputs broadcast to.
pub fn broadcast_inputs(cx: &Infer) -> Result<Dims> {
    (0..cx.input_count()).try_fold(Dims::new(), |shape, input| broadcast_shapes(&shape, cx.shape(input)?))
}

/// The same op on inputs that are all transposed.
fn on_transposed_inputs(op: impl Op, cx: &Infer) -> Result<Option<Replacement>> {
    Ok(Replacement::new(op, (0..cx.input_count()).map(Operand::Transposed)))
}

/// Applies `function` to the symbolic elements of inputs that each have one element, or all.
fn zip_sizes<const N: usize>(cx: &Infer, function: impl Fn([&Dim; N]) -> Dim) -> Result<Sizes> {
    let count = cx.output(0).count().ok_or_else(undetermined)?;
    let inputs = (0..N).map(|input| cx.dims(input)).collect::<Result<Vec<_>>>()?;
    if inputs.iter().any(|sizes| sizes.len() != 1 && sizes.len() != count) {
        return Ok(Sizes::Lost);
    }
    let operands = |index: usize| std::array::from_fn(|n| &inputs[n][index % inputs[n].len()]);
    Ok(Sizes::Computed((0..count).map(|index| function(operands(index))).collect()))
}

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<unary::Function>("Abs"),
    entry::<unary::Function>("Acos"),
    entry::<unary::Function>("Acosh"),
    entry::<unary::Function>("Asin"),
    entry::<unary::Function>("Asinh"),
    entry::<unary::Function>("Atan"),
    entry::<unary::Function>("Atanh"),
    entry::<unary::Function>("Ceil"),
    entry::<unary::Function>("Cos"),
    entry::<unary::Function>("Cosh"),
    entry::<unary::Function>("Elu"),
    entry::<unary::Function>("Erf"),
    entry::<unary::Function>("Exp"),
    entry::<unary::Function>("Expm1"),
    entry::<unary::Function>("Floor"),
    entry::<unary::Function>("Gelu"),
    entry::<unary::Function>("HardSigmoid"),
    entry::<unary::Function>("HardSwish"),
    entry::<unary::Function>("LeakyRelu"),
    entry::<unary::Function>("Log"),
    entry::<unary::Function>("Log1p"),
    entry::<unary::Function>("Mish"),
    entry::<unary::Function>("Neg"),
    entry::<unary::Function>("Reciprocal"),
    entry::<unary::Function>("Relu"),
    entry::<unary::Function>("Round"),
    entry::<unary::Function>("Sigmoid"),
    entry::<unary::Function>("Sign"),
    entry::<unary::Function>("Sin"),
    entry::<unary::Function>("Sinh"),
    entry::<unary::Function>("Softplus"),
    entry::<unary::Function>("Softsign"),
    entry::<unary::Function>("Sqrt"),
    entry::<unary::Function>("Tan"),
    entry::<unary::Function>("Tanh"),
    entry::<unary::Function>("ThresholdedRelu"),
    entry::<binary::BinaryOperator>("Add"),
    entry::<binary::BinaryOperator>("And"),
    entry::<binary::BinaryOperator>("Div"),
    entry::<binary::BinaryOperator>("Equal"),
    entry::<binary::BinaryOperator>("Greater"),
    entry::<binary::BinaryOperator>("GreaterOrEqual"),
    entry::<binary::BinaryOperator>("Less"),
    entry::<binary::BinaryOperator>("LessOrEqual"),
    entry::<binary::BinaryOperator>("Mul"),
    entry::<binary::BinaryOperator>("Or"),
    entry::<binary::BinaryOperator>("Pow"),
    entry::<binary::BinaryOperator>("Sub"),
    entry::<binary::BinaryOperator>("Xor"),
    entry::<variadic::Variadic>("Max"),
    entry::<variadic::Variadic>("Mean"),
    entry::<variadic::Variadic>("Min"),
    entry::<variadic::Variadic>("Sum"),
    entry::<clip::Clip>("Clip"),
    entry::<logic::IsNan>("IsNaN"),
    entry::<logic::Not>("Not"),
    entry::<Where>("Where"),
    entry::<activation::Activation>("Celu"),
    entry::<activation::Activation>("Selu"),
    entry::<activation::Activation>("Shrink"),
    entry::<activation::Activation>("Swish"),
    entry::<activation::Gated>("GeGLU"),
    entry::<activation::Gated>("SwiGLU"),
    entry::<activation::PRelu>("PRelu"),
    entry::<bitwise::Bitwise>("BitShift"),
    entry::<bitwise::Bitwise>("BitwiseAnd"),
    entry::<bitwise::Bitwise>("BitwiseOr"),
    entry::<bitwise::Bitwise>("BitwiseXor"),
    entry::<bitwise::BitwiseNot>("BitwiseNot"),
    entry::<logic::IsInf>("IsInf"),
    entry::<remainder::Mod>("Mod"),
];
