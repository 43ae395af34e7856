use super::cell::{Cell, Kind};
use super::steps::{Direction, Recurrence};
use crate::elementwise::function_named;
use crate::linear::{MatMul, MatMulInteger};
use crate::movement::Transpose;
use crate::prelude::*;
use crate::quant::qdq::DynamicQuantizeLinear;
use crate::shape::Flatten;

pub(crate) const OPERATORS: &[Operator] = &[
    recurrent("GRU"),
    recurrent("LSTM"),
    recurrent("RNN"),
    operator::<Recurrent>("DynamicQuantizeLSTM").in_domain(MICROSOFT),
];

/// RNN, GRU or LSTM. Inputs: X, W, R, and optionally B, the lengths, the initial H and C, and the peepholes.
/// The inputs of all time steps are projected in one GEMM, which leaves only R to the loop. The quantised
/// LSTM has both matrices transposed, and takes the scales and zero points of each too.
pub struct Recurrent {
    pub(super) steps: Recurrence,
    pub(super) batch_first: bool,
}

impl Read for Recurrent {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let choices: [(_, &[bool]); 3] =
            [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
        let (reversals, clip) = (node.choice("direction", &choices)?, node.float("clip")?);
        ensure!(clip.is_none_or(|clip| clip > 0.0), "its clip must be positive");
        let (kind, usual): (_, &[_]) = match node.op_type() {
            "RNN" => (Kind::Plain, &["Tanh"]),
            "GRU" => (
                Kind::Gru { linear_before_reset: node.flag("linear_before_reset", false)? },
                &["Sigmoid", "Tanh"],
            ),
            _ => {
                (Kind::Lstm { input_forget: node.flag("input_forget", false)? }, &["Sigmoid", "Tanh", "Tanh"])
            }
        };
        let activations = read_activations(node, usual, reversals.len())?;
        let directions =
            reversals.iter().zip(activations.chunks(usual.len())).map(|(&reversed, own)| Direction {
                reversed,
                cell: Cell { kind, functions: std::array::from_fn(|index| own[index % own.len()]), clip },
            });
        // `output_sequence` is a hint of the first version, and the node's outputs already say the same.
        node.int("output_sequence")?;
        let steps = Recurrence {
            kind,
            directions: directions.collect(),
            hidden_size: node.int("hidden_size")?,
            packed: None,
        };
        Ok(Self { steps, batch_first: node.flag("layout", false)? })
    }
}

/// Reads the activations. Each consumes as many of the alphas and betas as it has parameters.
fn read_activations(
    node: &mut NodeReader,
    usual: &[&'static str],
    directions: usize,
) -> Result<Vec<UnaryFn>> {
    /// The functions, with the number of parameters of each.
    const FUNCTIONS: [(&str, usize); 11] = [
        ("Relu", 0),
        ("Tanh", 0),
        ("Sigmoid", 0),
        ("Softsign", 0),
        ("Softplus", 0),
        ("LeakyRelu", 1),
        ("ThresholdedRelu", 1),
        ("Elu", 1),
        ("Affine", 2),
        ("ScaledTanh", 2),
        ("HardSigmoid", 2),
    ];
    let mut alphas = node.floats("activation_alpha")?.unwrap_or_default().iter().copied();
    let mut betas = node.floats("activation_beta")?.unwrap_or_default().iter().copied();
    let names = node.strings("activations")?.unwrap_or_else(|| usual.repeat(directions));
    let count = usual.len() * directions;
    // The standard's default for RNN lists two activations, even for one direction.
    ensure!(
        names.len() == count || (usual.len(), names.len()) == (1, 2),
        "it has {} activations, but needs {count}",
        names.len()
    );
    let function = |given: &str| {
        let known = FUNCTIONS.iter().find(|(name, _)| name.eq_ignore_ascii_case(given));
        let function = known.and_then(|&(name, parameters)| {
            function_named(
                name,
                alphas.by_ref().take(parameters.min(1)).next(),
                betas.by_ref().take(parameters / 2).next(),
            )
        });
        function.ok_or_else(|| {
            err!(Invalid, "its activation {given:?} is none of {:?}", FUNCTIONS.map(|(name, _)| name))
        })
    };
    names.into_iter().take(count).map(function).collect()
}

impl Recurrent {
    /// The input projection `X W^T`, with the gates of all directions side by side.
    fn project(&self, to: &mut Program, inputs: &Inputs) -> Result<ValueId> {
        let directions = self.steps.directions.len();
        let x = to.add(Require::Shape("X", vec![None; 3]), [inputs.get(0)?])?;
        let weights = to.add(Require::Shape("W", vec![Some(directions), None, None]), [inputs.get(1)?])?;
        if to.dtype(weights).is_float() {
            let rows = to.add(Flatten { axis: 2 }, [weights])?;
            let columns = to.add(Transpose::LastTwo, [rows])?;
            return to.add(MatMul, [x, columns]);
        }
        let (by_depth, gates) = (to.permute(weights, &[1, 0, 2])?, to.size_of(weights, 2)?);
        let mut by_column = |input: usize| {
            let by_direction = to.reshape(inputs.get(input)?, [directions as i64, -1])?;
            let all = to.expand(by_direction, sizes![1, gates])?;
            to.reshape(all, [-1])
        };
        let (scales, zero_points) = (by_column(8)?, by_column(9)?);
        let columns = to.add(Flatten { axis: 1 }, [by_depth])?;
        let quantized = to.add_all(DynamicQuantizeLinear, [x])?;
        let sums = to.add(MatMulInteger, [quantized[0], columns, quantized[2], zero_points])?;
        let (sums, scales) = (to.cast(sums, DType::F32)?, to.times(scales, quantized[1])?);
        to.times(sums, scales)
    }

    /// Adds `Wb + Rb` to the gates. With `linear_before_reset`, `Rbh` is returned instead, for the cell to add.
    fn add_bias(
        &self,
        to: &mut Program,
        gates: ValueId,
        bias: ValueId,
    ) -> Result<(ValueId, Option<ValueId>)> {
        let directions = self.steps.directions.len();
        let both_len = to.shape(gates).and_then(|shape| Some(2 * shape.last()?.size()? / directions));
        let bias = to.add(Require::Shape("B", vec![Some(directions), both_len]), [bias])?;
        let mut both = to.reshape(bias, [directions as i64, 2, self.steps.kind.gates() as i64, -1])?;
        let mut held_back = None;
        if self.steps.kind == (Kind::Gru { linear_before_reset: true }) {
            let (second_half, is_last) = (to.gather(both, 1, 1)?, [false, false, false, false, false, true]);
            held_back = Some(to.gather(second_half, 2, 1)?);
            let is_last = to.constant(Tensor::new(&[2, 3, 1], is_last.to_vec())?);
            both = to.select(is_last, 0.0, both)?;
        }
        let sum = to.reduce(Reduction::Sum, both, [1])?;
        let sum = to.reshape(sum, [-1])?;
        Ok((to.add_bias(gates, Some(sum), Require::OnePerChannel("half of B"))?, held_back))
    }
}

impl Lower for Recurrent {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let dtype = to.dtype(inputs.get(0)?);
        let mut wide = Inputs::default();
        for (index, input) in inputs.0.iter().enumerate() {
            let swaps = self.batch_first && matches!(index, 0 | 5 | 6);
            let mut prepare = |input| {
                to.widen(input)
                    .and_then(|input| if swaps { to.permute(input, &[1, 0, 2]) } else { Ok(input) })
            };
            wide.0.push(input.map(&mut prepare).transpose()?);
        }
        let gates = self.project(to, &wide)?;
        let (gates, held_back) =
            wide.optional(3).map_or(Ok((gates, None)), |bias| self.add_bias(to, gates, bias))?;
        let weights =
            if wide.optional(10).is_some() { to.permute(wide.get(2)?, &[0, 2, 1])? } else { wide.get(2)? };
        let [lengths, hidden, cell, peepholes, scales, zero_points] =
            [4, 5, 6, 7, 10, 11].map(|input| wide.optional(input));
        let operands =
            [Some(gates), Some(weights), scales, zero_points, lengths, hidden, cell, peepholes.or(held_back)];
        let mut outputs = to.add_all(self.steps, operands)?;
        for (index, output) in outputs.iter_mut().enumerate() {
            if self.batch_first {
                *output = to.permute(*output, if index == 0 { &[2, 0, 1, 3] } else { &[1, 0, 2] })?;
            }
            *output = to.cast(*output, dtype)?;
        }
        Ok(outputs)
    }
}

const fn recurrent(name: &'static str) -> Operator {
    const ADAPTERS: &[Adapter] = &[up(7, |cx| cx.discard("output_sequence")), down(14, with_time_first)];
    operator::<Recurrent>(name)
        .quantization(Quantization::Weighted(weights))
        .adapters(ADAPTERS)
        .gradient_of(super::gradient::as_scans)
        .mixes(|graph, node, axis, _| Ok(axis != usize::from(!parse::<Recurrent>(graph, node)?.batch_first)))
        .with_properties(Properties::IS_RECURRENT)
}

fn weights(_: &Node, ranks: &[Option<usize>]) -> Vec<WeightUse> {
    let constant = [1, 2].into_iter().filter(|&input| ranks.get(input) == Some(&Some(3)));
    constant.map(|input| WeightUse { input, axis: 1, kind: WeightKind::Stored }).collect()
}

fn with_time_first(cx: &mut Rewrite) -> Result<()> {
    if cx.int("layout")? == 0 {
        return Ok(());
    }
    cx.remove("layout");
    // X, `initial_h` and `initial_c`.
    for index in [0, 5, 6] {
        if cx.node.input(index).is_some() {
            let swapped = op!(cx, Transpose(cx.input(index); perm = vec![1i64, 0, 2]))?;
            cx.set_input(index, swapped)?;
        }
    }
    let mut outputs = cx.emit()?;
    for (index, output) in outputs.iter_mut().enumerate().filter(|(_, output)| !output.is_empty()) {
        let order: Vec<i64> = if index == 0 { vec![2, 0, 1, 3] } else { vec![1, 0, 2] };
        *output = op!(cx, Transpose(output.as_str(); perm = order))?;
    }
    cx.replace_with(outputs)
}
