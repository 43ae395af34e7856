use std::iter::zip;

use sardonyx_tensor::{bf16, f16};

use super::generator::Generator;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    random("RandomNormal"),
    random("RandomNormalLike").zero_gradient().with_properties(Properties::FIXES_TYPES),
    random("RandomUniform"),
    random("RandomUniformLike").zero_gradient().with_properties(Properties::FIXES_TYPES),
];

const fn random(name: &'static str) -> Operator {
    operator::<Sample>(name).with_properties(Properties::IS_RANDOM)
}

/// RandomNormal, RandomUniform and their `Like` forms, which take the shape and the default type from their input.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub distribution: Distribution,
    pub dtype: Option<DType>,
    pub shape: Option<Dims>,
    pub(super) generator: Generator,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distribution {
    Normal { mean: f32, deviation: f32 },
    Uniform { low: f32, high: f32 },
}

impl Read for Sample {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let distribution = if node.op_type().starts_with("RandomNormal") {
            let mean = node.float("mean")?.unwrap_or(0.0);
            Distribution::Normal { mean, deviation: node.float("scale")?.unwrap_or(1.0) }
        } else {
            let low = node.float("low")?.unwrap_or(0.0);
            Distribution::Uniform { low, high: node.float("high")?.unwrap_or(1.0) }
        };
        let shape = match node.has_input(0) {
            true => None,
            false => {
                Some(node.required("shape", NodeReader::ints)?.iter().map(|&size| size.into()).collect())
            }
        };
        Ok(Self { distribution, dtype: node.dtype("dtype")?, shape, generator: Generator::read(node)? })
    }
}

impl Sample {
    fn fill<T: Number>(&self, cpu: Cpu, output: &mut [T]) -> Result<()> {
        const BATCH: usize = 16 << 10;
        let mut draws = Scratch::new(output.len().min(BATCH))?;
        self.generator.with_stream(|stream| {
            for output in output.chunks_mut(BATCH) {
                let draws = &mut draws[..output.len()];
                match self.distribution {
                    Distribution::Normal { mean, deviation } => {
                        stream.normal(cpu, draws)?;
                        zip(output, draws).for_each(|(to, draw)| {
                            *to = T::from_f64(*draw * f64::from(deviation) + f64::from(mean))
                        });
                    }
                    Distribution::Uniform { low, high } => {
                        stream.uniform(cpu.isa, draws);
                        let (start, span, end) =
                            (f64::from(low), f64::from(high) - f64::from(low), T::from_f32(high));
                        // Rounding must not reach the upper bound, which is excluded.
                        let wrapped = |x: T| if x == end { T::from_f32(low) } else { x };
                        zip(output, draws)
                            .for_each(|(to, draw)| *to = wrapped(T::from_f64(*draw * span + start)));
                    }
                }
            }
            Ok(())
        })
    }
}

impl Op for Sample {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let dtype = self.dtype.or(cx.dtype(0).ok()).unwrap_or(DType::F32);
        if !dtype.is_float() || dtype.size() == 1 {
            return Err(err!(Invalid, "it cannot draw numbers of type {dtype}")
                .with_hint("set its attribute \"dtype\" to a float of 16 bits or more"));
        }
        cx.set_dtype(0, dtype);
        cx.set_shape(0, self.shape.as_deref().map_or_else(|| cx.shape(0), Ok)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        with_type!(output.dtype(), T in [f32, f64, f16, bf16] => self.fill::<T>(cx.cpu, output.as_mut_slice()?)?,
            _ => bail!(Unsupported, "cannot draw numbers of type {}", output.dtype()));
        cx.set(0, output)
    }

    fn name(&self) -> Cow<'static, str> {
        match self.distribution {
            Distribution::Normal { .. } => "RandomNormal".into(),
            Distribution::Uniform { .. } => "RandomUniform".into(),
        }
    }

    fn is_pure(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_seed_gives_the_numbers_of_numpy() {
        let normal = node("RandomNormalLike", 22).with("seed", 0.0).with("mean", 1.0).with("scale", 2.0);
        assert_close(&normal.output([vector([0f32; 3])]), &vector([4.528105f32, 1.800314, 2.957476]));
        let uniform =
            node("RandomUniform", 1).with("seed", 0.0).with("shape", vec![2]).with("dtype", DType::F64);
        assert_close(&uniform.output([None; 0]), &vector([0.5488135, 0.7151894]));
    }

    #[test]
    fn the_upper_bound_is_never_reached() {
        let case = node("RandomUniform", 22)
            .with("seed", 1.0)
            .with("shape", vec![20_000])
            .with("dtype", DType::BF16);
        let drawn = case.output([None; 0]).cast(DType::F32).unwrap();
        assert!(drawn.as_slice::<f32>().unwrap().iter().all(|x| (0.0..1.0).contains(x)));
    }

    #[test]
    fn refuses_integers_and_negative_sizes() {
        node("RandomUniformLike", 22).fails([vector([1])], "cannot draw numbers of type int32");
        node("RandomNormal", 22).with("shape", vec![-1]).fails([None; 0], "the shape [-1]");
    }
}
