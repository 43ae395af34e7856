use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<LocalResponseNorm>("LRN").mixes(mixes_all_but_batch)];

/// Divides each element by a power of the sum of the squares in the channels around it.
#[derive(Clone, Debug, PartialEq)]
pub struct LocalResponseNorm {
    /// The number of channels in a sum. At least one.
    pub size: usize,
    pub alpha: f32,
    pub beta: f32,
    pub bias: f32,
}

impl Read for LocalResponseNorm {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let size = node.required("size", NodeReader::int)?;
        ensure!(size > 0, "its attribute \"size\" is {size}, but must be positive");
        Ok(Self {
            size: size as usize,
            alpha: node.float("alpha")?.unwrap_or(1e-4),
            beta: node.float("beta")?.unwrap_or(0.75),
            bias: node.float("bias")?.unwrap_or(1.0),
        })
    }
}

impl Op for LocalResponseNorm {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let rank = cx.rank(0)?;
        ensure!(rank >= 2, "its input has rank {rank}, but needs a batch axis and a channel axis");
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output) = (cx.input(0)?, cx.allocate(0)?);
        let [_, channels, inner] = around_axis(input.shape(), 1);
        with_type!(input.dtype(), T in [f32, f64] => {
            let [alpha, beta, bias] = [self.alpha, self.beta, self.bias].map(T::from_f32);
            let (input, factor) = (input.as_slice::<T>()?, alpha / self.size as T);
            let work = inner * self.size.min(channels);
            cx.cpu.threads.for_rows(output.as_mut_slice::<T>()?, inner, work, |planes, output| {
                for (plane, sums) in planes.zip(output.chunks_exact_mut(inner)) {
                    let first = plane - (plane % channels).min((self.size - 1) / 2);
                    let last = plane + (channels - 1 - plane % channels).min(self.size / 2);
                    sums.fill(0.0);
                    for neighbour in input[first * inner..(last + 1) * inner].chunks_exact(inner) {
                        sums.iter_mut().zip(neighbour).for_each(|(sum, x)| *sum += x * x);
                    }
                    let pairs = sums.iter_mut().zip(&input[plane * inner..]);
                    // Nearly every model has beta = 0.75, and square roots vectorise where `powf` does not.
                    if beta == 0.75 {
                        pairs.for_each(|(sum, x)| {
                            let root = (bias + factor * *sum).sqrt();
                            *sum = x / (root * root.sqrt());
                        });
                    } else {
                        pairs.for_each(|(sum, x)| *sum = x / (bias + factor * *sum).powf(beta));
                    }
                }
                Ok(())
            })?;
        }, _ => bail!(Unsupported, "cannot normalise {}", input.dtype()));
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }

    fn computes_in_f32(&self) -> bool {
        true
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        const MAX_TERMS: usize = 64;
        if self.size > MAX_TERMS {
            bail!(Unsupported, "it has no decomposition for a size over {MAX_TERMS}");
        }
        let (x, size) = (&inputs[0], self.size as i64);
        let squares = op!(to, Pad(op!(to, Mul(x, x))?, [(size - 1) / 2, size / 2], "", [1]))?;
        let end = |first: i64| if first + 1 < size { first + 1 - size } else { i64::MAX };
        let term = |first: i64| op!(to, Slice(squares, [first], [end(first)], [1]));
        let terms = (0..size).map(term).collect::<Result<Vec<_>>>()?;
        let scaled = op!(to, Mul(op!(to, Sum(..terms))?, f64::from(self.alpha) / size as f64))?;
        let base = op!(to, Add(scaled, self.bias))?;
        Ok(vec![op!(to, Div(x, op!(to, Pow(base, self.beta))?))?])
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn an_even_window_reaches_further_ahead() {
        let case = node("LRN", 13).with("size", 2).with("alpha", 2.0).with("bias", 0.0);
        let input = || [tensor(&[2, 2], [3f32, 4., 0., 16.])];
        assert_close(&case.clone().with("beta", 0.5).output(input()), &tensor(&[2, 2], [0.6f32, 1., 0., 1.]));
        assert_close(&case.output(input()), &tensor(&[2, 2], [0.268328f32, 0.5, 0., 0.25]));
        case.fails([vector([1f32])], "needs a batch axis");
        case.with("size", 0).fails(input(), "must be positive");
    }
}
