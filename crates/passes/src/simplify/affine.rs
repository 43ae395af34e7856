//! Fusions: BatchNormalization, a scale or a bias into the preceding Conv or Gemm, and MatMul + Add into Gemm.

use sardonyx_ops::operator::{Match, Simplification};

use crate::prelude::*;

const LAYERS: [&str; 3] = ["Conv", "ConvTranspose", "Gemm"];

pub(super) fn rules_for(node: &Node) -> &'static [Simplification] {
    match node.op_type.as_str() {
        "Add" => &[bias, scale_and_bias, gemm],
        "Mul" => &[scale],
        "BatchNormalization" => &[batch_norm],
        _ => &[],
    }
}

/// A Conv, ConvTranspose or Gemm with constant weights.
struct Layer {
    node: Node,
    channels: usize,
    /// The rank of the output, in which the channels are axis 1.
    rank: usize,
    dtype: DType,
}

fn is_constant(found: &Match, name: &str) -> bool {
    // A computed constant does not count: it is smaller in the file than its result, or is quantised.
    found.to.fact(name).is_some_and(|fact| fact.weight().is_some()) && found.to.producer(name).is_none()
}

impl Layer {
    fn before(found: &Match, input: usize) -> Option<Self> {
        let node = found.source_that(input, |node| {
            LAYERS.iter().any(|layer| node.is(layer)) && found.has_one_use(node)
        })?;
        let (weights, output) = (node.input(1)?, node.output(0)?);
        let (shape, dtype) =
            (found.to.dims(output).ok()?, found.to.dtype(weights).ok().filter(|dtype| dtype.is_float())?);
        let is_fixed = node.inputs[1..].iter().all(|name| name.is_empty() || is_constant(found, name));
        let is_plain = !node.is("Gemm")
            || (shape.len() == 2
                && NodeReader::in_graph(found.to, &node).ok()?.float("beta").ok()?.unwrap_or(1.0) == 1.0
                && found.to.opset("") >= Some(7));
        let channels = shape.get(1)?.size()?;
        (is_fixed && is_plain).then_some(Self { channels, rank: shape.len(), dtype, node })
    }

    /// A constant as a per-channel vector, if it varies only along the output's channel axis.
    fn by_channel(&self, found: &mut Match, name: &str) -> Result<Option<String>> {
        let (Ok(shape), true) = (found.to.dims(name), is_constant(found, name)) else { return Ok(None) };
        let Some(missing) = self.rank.checked_sub(shape.len()) else { return Ok(None) };
        let fits = shape
            .iter()
            .zip(missing..)
            .all(|(size, axis)| *size == Dim::ONE || (axis == 1 && size.size() == Some(self.channels)));
        fits.then(|| op!(found.to, Expand(op!(found.to, Reshape(name, [-1]))?, [self.channels as i64])))
            .transpose()
    }

    /// Emits a layer whose output is this layer's times `scale`, plus `shift`.
    fn rescaled(
        mut self,
        found: &mut Match,
        scale: Option<&str>,
        shift: Option<&str>,
    ) -> Result<Option<String>> {
        let mut layer = NodeReader::in_graph(found.to, &self.node)?;
        let (groups, is_transposed) = (layer.int("group")?.unwrap_or(1), layer.flag("transB", false)?);
        let (to, wide) = (&mut *found.to, DType::F64);
        // When a shift is added, only float16 weights underflow early enough to affect the result.
        let may_underflow = shift.is_some() && self.dtype != DType::F16;
        let mut bias = self.node.input(2).map(|bias| to.cast(bias, wide)).transpose()?;
        if let Some(scale) = scale {
            let (scale, weights) = (to.cast(scale, wide)?, to.cast(&self.node.inputs[1], wide)?);
            let scaled = if self.node.is("ConvTranspose") {
                // ConvTranspose weights are laid out as [group, input channel, output channel in the group, ...].

                let each = self.channels as i64 / groups.max(1);
                let shape = op!(to, Shape(weights))?;
                let inputs = to.ints(&shape)?.first().map_or(0, |all| all / groups.max(1));
                let grouped = op!(to, Reshape(weights, [groups, inputs, each, -1]))?;
                op!(
                    to,
                    Reshape(op!(to, Mul(grouped, op!(to, Reshape(scale, [groups, 1, each, 1]))?))?, shape)
                )?
            } else if self.node.is("Gemm") && !is_transposed {
                op!(to, Mul(weights, scale))?
            } else {
                op!(to, Mul(weights, op!(to, Unsqueeze(scale, signed(1..self.rank)))?))?
            };
            self.node.inputs[1] = stored(to, &scaled, self.dtype, may_underflow)?;
            bias = bias.map(|bias| op!(to, Mul(bias, scale))).transpose()?;
        }
        if let Some(shift) = shift {
            let shift = to.cast(shift, wide)?;
            bias = Some(bias.map_or(Ok(shift.clone()), |bias| op!(to, Add(bias, shift)))?);
        }
        self.node.inputs.truncate(2);
        self.node.inputs.extend(bias.map(|bias| stored(to, &bias, self.dtype, true)).transpose()?);
        found.add(self.node)
    }

    /// Whether no other node uses the weights. Scaling shared weights would store them twice.
    fn owns_weights(&self, found: &Match) -> bool {
        found.to.is_used_once(&self.node.inputs[1])
    }
}

/// Stores a folded value as an initializer of `dtype`. Fails if overflow or underflow loses more than rounding does.
fn stored(to: &mut dyn Writer, name: &str, dtype: DType, may_underflow: bool) -> Result<String> {
    /// The rounding error of bfloat16, which is the largest of any type.
    const ROUNDING: f64 = 1.0 / 256.0;
    let exact = to.tensor(name)?;
    let rounded = exact.cast(dtype)?.cast(DType::F64)?;
    let is_kept = |(exact, rounded): (&f64, &f64)| {
        rounded.is_finite() && (may_underflow || (exact - rounded).abs() <= exact.abs() * ROUNDING)
    };
    ensure!(exact.as_slice()?.iter().zip(rounded.as_slice()?).all(is_kept), "{name:?} does not fit {dtype}");
    let narrow = to.cast(name, dtype)?;
    let weight = to.fact(&narrow).and_then(Fact::weight).cloned();
    Ok(to.store_weight(weight.ok_or_else(|| err!(Unsupported, "{name:?} is too large to store"))?))
}

fn batch_norm(found: &mut Match) -> Result<Option<String>> {
    let node = found.node;
    let (Some(layer), [_, scale, bias, mean, variance]) = (Layer::before(found, 0), &node.inputs[..]) else {
        return Ok(None);
    };
    let is_fixed = node.inputs[1..].iter().all(|name| is_constant(found, name));
    let mut norm = NodeReader::in_graph(found.to, node)?;
    if !is_fixed
        || !layer.owns_weights(found)
        || norm.flag("training_mode", false)?
        || !norm.flag("spatial", true)?
    {
        return Ok(None);
    }
    let (to, wide) = (&mut *found.to, if layer.dtype == DType::F64 { DType::F64 } else { DType::F32 });
    let deviation =
        op!(to, Sqrt(op!(to, Add(to.cast(variance, wide)?, norm.float("epsilon")?.unwrap_or(1e-5)))?))?;
    let factor = op!(to, Div(to.cast(scale, wide)?, deviation))?;
    let shift = op!(to, Sub(to.cast(bias, wide)?, op!(to, Mul(to.cast(mean, wide)?, factor))?))?;
    layer.rescaled(found, Some(&factor), Some(&shift))
}

/// Whether a value is a constant of which each element passes a test.
fn all_are(to: &dyn Writer, name: &str, test: impl Fn(f64) -> bool) -> bool {
    let numbers = to.tensor(name).and_then(|tensor| tensor.cast(DType::F64));
    numbers.is_ok_and(|numbers| numbers.as_slice::<f64>().is_ok_and(|all| all.iter().copied().all(test)))
}

/// Matches a binary node with a layer as one input, and a per-channel constant as the other.
fn layer_and_vector(found: &mut Match) -> Result<Option<(Layer, String)>> {
    for side in [0, 1] {
        if let (Some(layer), Some(other), None) =
            (Layer::before(found, side), found.node.input(1 - side), found.node.attribute("broadcast"))
        {
            return Ok(layer.by_channel(found, other)?.map(|vector| (layer, vector)));
        }
    }
    Ok(None)
}

/// For each input of a binary node that only it takes from an `op_type` node: that node, and the other input.
fn operands_after<'a>(found: &Match<'a>, op_type: &str) -> Vec<(Node, &'a str)> {
    (0..2).filter_map(|side| found.sole_producer(side, op_type).zip(found.node.input(1 - side))).collect()
}

fn bias(found: &mut Match) -> Result<Option<String>> {
    layer_and_vector(found)?.map_or(Ok(None), |(layer, shift)| layer.rescaled(found, None, Some(&shift)))
}

/// Folds a Mul. Without a bias, a negative scale turns zero inputs into -0, which scaled weights would not.
fn scale(found: &mut Match) -> Result<Option<String>> {
    let Some((layer, scale)) = layer_and_vector(found)? else { return Ok(None) };
    let has_bias = layer.node.input(2).is_some_and(|bias| all_are(found.to, bias, |number| number != 0.0));
    let keeps_signs = all_are(found.to, &scale, |number| number > 0.0 || (has_bias && number < 0.0));
    if keeps_signs && layer.owns_weights(found) {
        layer.rescaled(found, Some(&scale), None)
    } else {
        Ok(None)
    }
}

/// Folds a Mul by a scale of any sign together with the Add after it.
fn scale_and_bias(found: &mut Match) -> Result<Option<String>> {
    for (product, shift) in operands_after(found, "Mul") {
        let inner = layer_and_vector(&mut Match { to: found.to, node: &product })?;
        if let Some((layer, scale)) = inner.filter(|(layer, _)| layer.owns_weights(found))
            && found.node.attribute("broadcast").is_none()
            && let Some(shift) = layer.by_channel(found, shift)?
        {
            return layer.rescaled(found, Some(&scale), Some(&shift));
        }
    }
    Ok(None)
}

/// Fuses a MatMul of matrices and an Add into a Gemm.
fn gemm(found: &mut Match) -> Result<Option<String>> {
    for (product, bias) in operands_after(found, "MatMul") {
        let (to, [a, b]) = (&mut *found.to, [0, 1].map(|input| product.input(input).unwrap_or_default()));
        let is_float = to.dtype(a).is_ok_and(|dtype| matches!(dtype, DType::F16 | DType::F32 | DType::F64));
        let keeps_shape =
            to.dims(&product.outputs[0]).is_ok_and(|shape| to.dims(&found.node.outputs[0]) == Ok(shape));
        if is_float && keeps_shape && to.rank(a) == Ok(2) && to.rank(b) == Ok(2) && to.opset("") >= Some(7) {
            return op!(to, Gemm(a, b, bias)).map(Some);
        }
    }
    Ok(None)
}
