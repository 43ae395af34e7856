use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("Adagrad", optimizer).in_domain("ai.onnx.preview.training"),
    composite("Adam", optimizer).in_domain("ai.onnx.preview.training"),
    composite("Momentum", optimizer).in_domain("ai.onnx.preview.training"),
];

/// One step of Adagrad, Adam or Momentum on any number of tensors.
/// Inputs: the learning rate, the step count, all the tensors, all their gradients, and then all of each
/// kind of state. Outputs: the new tensors and the new states, in the same order.
fn optimizer(node: &mut NodeReader) -> Result<Lowering> {
    let name = node.op_type();
    let mut number =
        |name: &str, default: f32| node.float(name).map(|given| f64::from(given.unwrap_or(default)));
    // `norm_coefficient`: the L2 penalty, which adds this multiple of a tensor to its gradient.
    let (penalty, epsilon) = (number("norm_coefficient", 0.0)?, number("epsilon", 1e-6)?);
    let rule = match name {
        "Adagrad" => Rule::Adagrad { decay: number("decay_factor", 0.0)?, epsilon },
        "Adam" => Rule::Adam {
            alpha: number("alpha", 0.9)?,
            beta: number("beta", 0.999)?,
            epsilon,
            shrinkage: number("norm_coefficient_post", 0.0)?,
        },
        _ => Rule::Momentum {
            alpha: node.required("alpha", NodeReader::float)?.into(),
            beta: node.required("beta", NodeReader::float)?.into(),
            is_nesterov: node.choice("mode", &[("standard", false), ("nesterov", true)])?,
        },
    };
    let (given, each) = (node.input_count().saturating_sub(2), 2 + rule.state_count());
    ensure!(
        given.is_multiple_of(each),
        "it has {given} inputs after the first two, but takes {each} for each tensor"
    );
    let (tensors, outputs) = (given / each, node.output_count());
    ensure!(outputs == given - tensors, "it has {outputs} outputs, but gives {}", given - tensors);
    lowering(move |to, inputs| {
        let rate = to.to_scalar(inputs.get(0)?, "its rate")?;
        let steps = to.to_scalar(inputs.get(1)?, "its count of steps")?;
        let (rate, steps) = (to.cast(rate, DType::F64)?, to.cast(steps, DType::F64)?);
        let (rate, mut updated) = (rule.adjust(to, rate, steps)?, Vec::new());
        for tensor in 0..tensors {
            let own = |kind: usize| inputs.get(2 + kind * tensors + tensor);
            let mut states = (2..2 + rule.state_count()).map(own).collect::<Result<Vec<_>>>()?;
            let (x, gradient) = (own(0)?, mix(to, penalty, own(0)?, 1.0, own(1)?)?);
            let (direction, rate) =
                (rule.direction(to, gradient, &mut states, steps)?, to.cast(rate, to.dtype(x))?);
            let change = to.times(direction, rate)?;
            let mut moved = to.minus(x, change)?;
            if let Rule::Adam { shrinkage, .. } = rule {
                moved = to.times(moved, 1.0 - shrinkage)?;
            }
            updated.push([vec![moved], states].concat());
        }
        Ok((0..=rule.state_count())
            .flat_map(|kind| updated.iter().map(move |own| own[kind]))
            .collect::<Values>())
    })
}

#[derive(Clone, Copy)]
enum Rule {
    Adagrad { decay: f64, epsilon: f64 },
    Adam { alpha: f64, beta: f64, epsilon: f64, shrinkage: f64 },
    Momentum { alpha: f64, beta: f64, is_nesterov: bool },
}

/// `a * x + b * y`
fn mix(to: &mut Program, a: f64, x: ValueId, b: f64, y: ValueId) -> Result<ValueId> {
    let (x, y) = (to.times(x, a)?, to.times(y, b)?);
    to.plus(x, y)
}

/// `x / (sqrt(squares) + epsilon)`
fn over_root(to: &mut Program, x: ValueId, squares: ValueId, epsilon: f64) -> Result<ValueId> {
    let root = to.map(UnaryFn::Sqrt, squares)?;
    let divisor = to.plus(root, epsilon)?;
    to.over(x, divisor)
}

impl Rule {
    fn state_count(self) -> usize {
        if matches!(self, Self::Adam { .. }) { 2 } else { 1 }
    }

    /// The learning rate at this step, after Adagrad's decay or Adam's bias correction.
    fn adjust(self, to: &mut Program, rate: ValueId, steps: ValueId) -> Result<ValueId> {
        match self {
            Self::Adagrad { decay, .. } => {
                let growth = to.times(steps, decay)?;
                let divisor = to.plus(growth, 1)?;
                to.over(rate, divisor)
            }
            Self::Adam { alpha, beta, .. } => {
                let (first, second) = (to.power(alpha, steps)?, to.power(beta, steps)?);
                let (first, second) = (to.minus(1, first)?, to.minus(1, second)?);
                let (root, has_begun) = (to.map(UnaryFn::Sqrt, second)?, to.less(0, steps)?);
                let correction = to.over(root, first)?;
                let corrected = to.times(rate, correction)?;
                to.select(has_begun, corrected, rate)
            }
            Self::Momentum { .. } => Ok(rate),
        }
    }

    /// Updates the states, and returns the update that is scaled by the learning rate and subtracted.
    fn direction(
        self,
        to: &mut Program,
        gradient: ValueId,
        states: &mut [ValueId],
        steps: ValueId,
    ) -> Result<ValueId> {
        let square = to.map(UnaryFn::Square, gradient)?;
        match self {
            Self::Adagrad { epsilon, .. } => {
                states[0] = to.plus(states[0], square)?;
                over_root(to, gradient, states[0], epsilon)
            }
            Self::Adam { alpha, beta, epsilon, .. } => {
                states[0] = mix(to, alpha, states[0], 1.0 - alpha, gradient)?;
                states[1] = mix(to, beta, states[1], 1.0 - beta, square)?;
                over_root(to, states[0], states[1], epsilon)
            }
            Self::Momentum { alpha, beta, is_nesterov } => {
                let (has_begun, damped) = (to.less(0, steps)?, to.times(gradient, beta)?);
                let push = to.select(has_begun, damped, gradient)?;
                states[0] = mix(to, alpha, states[0], 1.0, push)?;
                if is_nesterov { mix(to, alpha, states[0], 1.0, gradient) } else { Ok(states[0]) }
            }
        }
    }
}
