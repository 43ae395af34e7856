//! Bernoulli and Multinomial, which sample with probabilities that come from an input.

use super::generator::Generator;
use super::{Distribution, Sample};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("Bernoulli", bernoulli).with_properties(Properties::IS_RANDOM),
    operator::<Multinomial>("Multinomial").with_properties(Properties::IS_RANDOM),
];

/// Each output element is 1 with the probability that the input element gives, and otherwise 0.
fn bernoulli(node: &mut NodeReader) -> Result<Lowering> {
    let (dtype, distribution) = (node.dtype("dtype")?, Distribution::Uniform { low: 0.0, high: 1.0 });
    ensure!(dtype != Some(DType::String), "it cannot give strings");
    let uniform = Sample { distribution, dtype: None, shape: None, generator: Generator::read(node)? };
    lowering(move |to, inputs| {
        let probabilities = to.cast(inputs.get(0)?, DType::F64)?;
        let draws = to.add(uniform, [probabilities])?;
        let is_hit = to.less(draws, probabilities)?;
        to.cast(is_hit, dtype.unwrap_or(to.dtype(inputs.get(0)?)))
    })
}

/// Draws classes from each row of logits.
#[derive(Clone, Debug, PartialEq)]
pub struct Multinomial {
    count: i64,
    dtype: DType,
    generator: Generator,
}

impl Read for Multinomial {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let dtype = node.dtype("dtype")?.unwrap_or(DType::I32);
        ensure!(matches!(dtype, DType::I32 | DType::I64), "its dtype is {dtype}, but must be int32 or int64");
        Ok(Self { count: node.int("sample_size")?.unwrap_or(1), dtype, generator: Generator::read(node)? })
    }
}

impl Op for Multinomial {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, self.dtype);
        cx.set_rank(0, 2);
        check_shape(cx.shape(0)?, &[Dim::Unknown, Dim::Unknown], "its input")?;
        cx.set_shape(0, &[cx.shape(0)?[0].clone(), self.count.into()][..])
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut drawn) =
            (cx.input(0)?.cast(DType::F64)?, Tensor::zeros(DType::I64, cx.output_shape(0)?)?);
        let classes = input.shape()[1];
        ensure_memory(classes, size_of::<f64>())?;
        for (row, drawn) in drawn.as_mut_slice::<i64>()?.chunks_exact_mut(self.count as usize).enumerate() {
            let logits = &input.as_slice::<f64>()?[row * classes..][..classes];
            let (highest, mut total) =
                (logits.iter().fold(f64::NEG_INFINITY, |a, &b| if b > a { b } else { a }), 0.0);
            let mut bounds: Vec<f64> = logits.iter().map(|logit| logit - highest).collect();
            UnaryFn::Exp.apply(cx.cpu.isa, &mut bounds);
            for bound in &mut bounds {
                total += *bound;
                *bound = total;
            }
            ensure!(total > 0.0, "row {row} of its input has NaN or infinity, or no class that can be drawn");
            let class_of = |draw: f64| bounds.partition_point(|bound| bound / total <= draw) as i64;
            self.generator.with_stream(|stream| stream.uniform(cx.cpu.isa, bytemuck::cast_slice_mut(drawn)));
            drawn.iter_mut().for_each(|draw| *draw = class_of(bytemuck::cast(*draw)));
        }
        cx.set(0, drawn.cast(self.dtype)?)
    }

    fn is_pure(&self) -> bool {
        false
    }
}
