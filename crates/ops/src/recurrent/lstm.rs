use sardonyx_kernels::pointwise::Unary;

use super::cell::Cell;
use super::steps::{Direction, LstmSteps};
use crate::elementwise::{Combine, function_named};
use crate::linear::MatMul;
use crate::movement::Transpose;
use crate::prelude::*;
use crate::reduce::{Reduce, Reduction};
use crate::shape::{Flatten, Require, Reshape};

/// Takes X, W, R, and optionally B, the lengths, the first hidden and cell states and the peepholes.
///
/// The inputs of all time steps are projected in one product, which leaves only R to the loop.
pub struct Lstm {
    steps: LstmSteps,
    batch_first: bool,
}

impl Read for Lstm {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let choices: [(_, &[bool]); 3] =
            [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
        let reversals = node.choice("direction", &choices)?;
        let (clip, couples) = (node.float("clip")?, node.flag("input_forget", false)?);
        ensure!(clip.is_none_or(|clip| clip > 0.0), "its clip must be positive");
        let activations = read_activations(node, 3 * reversals.len())?;
        let directions =
            reversals.iter().zip(activations.as_chunks().0).map(|(&reversed, &[gate, candidate, output])| {
                Direction { reversed, cell: Cell { gate, candidate, output, clip, couples } }
            });
        // The first version's hint that the sequence is wanted, which the node's outputs also say.
        node.int("output_sequence")?;
        let steps = LstmSteps {
            directions: directions.collect(),
            hidden_size: node.int("hidden_size")?,
            packed: None,
        };
        Ok(Self { steps, batch_first: node.flag("layout", false)? })
    }
}

/// Each function takes as many of the alphas and betas as it has parameters.
fn read_activations(node: &mut NodeReader, count: usize) -> Result<Vec<Unary>> {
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
    let names = node.strings("activations")?.unwrap_or_else(|| ["Sigmoid", "Tanh", "Tanh"].repeat(count / 3));
    ensure!(names.len() == count, "it has {} activations, but needs {count}", names.len());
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
    names.into_iter().map(function).collect()
}

impl Lower for Lstm {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let dtype = to.dtype(inputs.get(0)?);
        let mut wide = Inputs::default();
        for (index, input) in inputs.0.iter().enumerate() {
            let swaps = self.batch_first && matches!(index, 0 | 5 | 6);
            let mut prepare = |input| {
                to.widen(input)
                    .and_then(|input| if swaps { permute(to, input, &[1, 0, 2]) } else { Ok(input) })
            };
            wide.0.push(input.map(&mut prepare).transpose()?);
        }
        let directions = self.steps.directions.len();
        let gates = project(to, wide.get(0)?, wide.get(1)?, wide.optional(3), directions)?;
        let rest = [2, 4, 5, 6, 7].map(|input| wide.optional(input));
        let mut outputs = Box::new(self.steps).lower(to, &[Some(gates)].into_iter().chain(rest).collect())?;
        for (index, output) in outputs.iter_mut().enumerate() {
            if self.batch_first {
                *output = permute(to, *output, if index == 0 { &[2, 0, 1, 3] } else { &[1, 0, 2] })?;
            }
            *output = to.cast(*output, dtype)?;
        }
        Ok(outputs)
    }
}

fn permute(to: &mut Program, value: ValueId, axes: &[usize]) -> Result<ValueId> {
    to.add(Transpose::By(axes.into()), [value])
}

/// `X W' + B`, with the gates of all directions side by side.
fn project(
    to: &mut Program,
    x: ValueId,
    weights: ValueId,
    bias: Option<ValueId>,
    directions: usize,
) -> Result<ValueId> {
    let x = to.add(Require::Shape("X", vec![None; 3]), [x])?;
    let weights = to.add(Require::Shape("W", vec![Some(directions), None, None]), [weights])?;
    let rows = to.add(Flatten { axis: 2 }, [weights])?;
    let columns = to.add(Transpose::LastTwo, [rows])?;
    let gates = to.add(MatMul, [x, columns])?;
    let Some(bias) = bias else { return Ok(gates) };
    let both_len = to.shape(weights).and_then(|shape| (&shape[1] * 2).size());
    let bias = to.add(Require::Shape("B", vec![Some(directions), both_len]), [bias])?;
    let (halves, second, flat) = (to.ints([directions as i64, 2, -1]), to.ints([1]), to.ints([-1]));
    let both = to.add(Reshape::default(), [bias, halves])?;
    let sum = to.add(
        Reduce { kind: Reduction::Sum, keep_dims: false, noop_with_empty_axes: false },
        [both, second],
    )?;
    let sum = to.add(Reshape::default(), [sum, flat])?;
    let gates = to.add(Require::OnePerChannel("half of B"), [gates, sum])?;
    to.add(Combine::ADD, [gates, sum])
}
