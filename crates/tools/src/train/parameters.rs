//! The trained weights, and the optimiser's state for each.

use std::iter::zip;

use sardonyx_tensor::{DType, Result, Tensor, bail, with_type};

use super::options::{Optimizer, TrainOptions};

const BETAS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;

pub struct Parameter {
    pub name: String,
    pub value: Tensor,
    /// The value before the last step. The next value is written into its memory.
    pub other: Tensor,
    /// The moment estimates: of the gradient, and for AdamW also of its square.
    pub moments: Vec<Tensor>,
}

impl Parameter {
    pub fn new(name: &str, value: Tensor, optimizer: Optimizer) -> Result<Self> {
        let dtype = value.dtype();
        if !matches!(dtype, DType::F32 | DType::F64) {
            bail!(Unsupported, "the weight {name:?} is {dtype}, and only float32 and float64 can be trained");
        }
        let count = if optimizer == Optimizer::AdamW { 2 } else { 1 };
        let moments = (0..count).map(|_| Tensor::zeros(dtype, value.shape())).collect::<Result<_>>()?;
        Ok(Self { name: name.into(), other: value.clone(), value, moments })
    }

    /// Writes the value after step number `step`, from 1, into `other`. Says whether all of it is finite.
    pub fn prepare_step(&mut self, gradient: &Tensor, step: u64, options: &TrainOptions) -> Result<bool> {
        let (rate, decay) = (options.learning_rate, options.weight_decay);
        with_type!(self.value.dtype(), T in [f32, f64] => {
            let next = self.other.as_mut_slice::<T>()?;
            let each = zip(zip(&mut *next, self.value.as_slice::<T>()?), gradient.as_slice::<T>()?);
            match (options.optimizer, &mut self.moments[..]) {
                (Optimizer::Sgd { momentum }, [velocities]) => {
                    let [rate, decay, momentum] = [rate, decay, momentum].map(|number| number as T);
                    for (((next, value), gradient), velocity) in zip(each, velocities.as_mut_slice::<T>()?) {
                        *velocity = momentum * *velocity + (gradient + decay * value);
                        *next = value - rate * *velocity;
                    }
                }
                (_, [means, squares]) => {
                    let [first, second] = BETAS.map(|beta| 1.0 - beta.powf(step as f64));
                    let [kept, rate, unbias, epsilon] = [1.0 - rate * decay, rate / first, second.sqrt().recip(), EPSILON].map(|number| number as T);
                    let shares = BETAS.map(|beta| (1.0 - beta) as T);
                    for (((next, value), gradient), (mean, square)) in zip(each, zip(means.as_mut_slice::<T>()?, squares.as_mut_slice::<T>()?)) {
                        *mean += shares[0] * (gradient - *mean);
                        *square += shares[1] * (gradient * gradient - *square);
                        *next = kept * value - rate * *mean / (square.sqrt() * unbias + epsilon);
                    }
                }
                _ => bail!(Invalid, "the weight {:?} has the state of another optimiser", self.name),
            }
            Ok(next.iter().fold(true, |all, next| all & next.is_finite()))
        }, _ => Ok(false))
    }

    pub fn swap(&mut self) {
        std::mem::swap(&mut self.value, &mut self.other);
    }
}
