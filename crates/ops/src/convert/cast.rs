use sardonyx_kernels::cast::cast;
use sardonyx_tensor::PowerRounding;

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<Cast>("Cast")
        .adapters(FLOAT8_ATTRIBUTES)
        .gradient(backward)
        .with_properties(Properties::FIXES_TYPES)
        .simplifications(&[merge_casts])
        .with_properties(Properties::IS_POINTWISE),
    composite("CastLike", cast_like)
        .adapters(FLOAT8_ATTRIBUTES)
        .gradient(backward)
        .with_properties(Properties::FIXES_TYPES),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Cast {
    pub to: DType,
    pub rounding: Rounding,
    /// Whether the cast is in the model, rather than inserted by a lowering that computes in a wider type.
    pub is_explicit: bool,
}

impl Cast {
    pub fn to(dtype: DType) -> Self {
        Self { to: dtype, rounding: Rounding::default(), is_explicit: false }
    }
}

impl Read for Cast {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let to = match (node.version(), node.attribute("to")) {
            (1, Some(AttributeValue::String(_))) => {
                let name = node.required("to", NodeReader::string)?;
                let named = DType::ALL.iter().find(|dtype| dtype.onnx_name().eq_ignore_ascii_case(name));
                *named.ok_or_else(|| {
                    err!(Invalid, "its attribute \"to\" is {name:?}, which is no element type")
                })?
            }
            _ => node.required("to", NodeReader::dtype)?,
        };
        Ok(Self { to, rounding: read_rounding(node)?, is_explicit: true })
    }
}

fn read_rounding(node: &mut NodeReader) -> Result<Rounding> {
    use PowerRounding::*;
    let to_power = node.choice("round_mode", &[("up", Up), ("down", Down), ("nearest", Nearest)])?;
    Ok(Rounding { saturate: node.flag("saturate", true)?, to_power, wraps: true })
}

impl Op for Cast {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        ensure!(self.to.class() != TypeClass::Complex, "no conversion to {} is defined", self.to);
        cx.set_dtype(0, self.to);
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        if cx.input(0)?.dtype() == self.to {
            return cx.set_view(0);
        }
        let mut output = cx.allocate(0)?;
        cast(cx.cpu, cx.input(0)?, self.rounding, &mut output)?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::elementwise(cx, input, axis)
    }

    fn only_reshapes(&self, cx: &Infer) -> bool {
        cx.dtype(0) == Ok(self.to)
    }

    fn propagate_layout(&self, _: &Infer, _: &[usize]) -> Result<Option<Replacement>> {
        Ok(Replacement::new(self.clone(), [Operand::Transposed(0)]))
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        if (Rounding { wraps: false, ..self.rounding }) != Rounding::default()
            && self.to.is_float()
            && self.to.bits() <= 8
        {
            bail!(Unsupported, "its way of rounding to {} is too new", self.to);
        }
        Ok(vec![to.cast(&inputs[0], self.to)?])
    }
}

/// Casts its first input to the type of its second.
fn cast_like(node: &mut NodeReader) -> Result<Lowering> {
    let rounding = read_rounding(node)?;
    lowering(move |to, inputs| {
        let cast = Cast { to: to.dtype(inputs.get(1)?), rounding, is_explicit: true };
        to.add(cast, [inputs.get(0)?])
    })
}

/// `saturate` and `round_mode` affect only the float8 types introduced with them, which older versions reject.
const FLOAT8_ATTRIBUTES: &[Adapter] =
    &[down(19, |cx| cx.discard("saturate")), down(24, |cx| cx.discard("round_mode"))];

fn backward(cx: &mut Backward) -> Result<()> {
    let (x, _, g) = cx.input_output_and_grad()?;
    cx.skip_grad(1);
    cx.set_grad(0, |cx| cx.dtype(x).and_then(|dtype| cast_back(cx, &g, dtype)))
}

pub(crate) fn cast_back(cx: &mut Backward, g: &str, dtype: DType) -> Result<String> {
    if !dtype.is_float() {
        bail!(Unsupported, "its input is quantised, and has no slope");
    }
    cx.cast(g, dtype)
}

/// Merges two consecutive Casts if the first is lossless.
fn merge_casts(found: &mut Match) -> Result<Option<String>> {
    use DType::*;
    let Some(first) = found.source(0, "Cast") else { return Ok(None) };
    let x = first.input(0).unwrap_or_default();
    let (Ok(from), Ok(through), Ok(to)) =
        (found.to.dtype(x), found.to.dtype(&first.outputs[0]), found.to.dtype(&found.node.outputs[0]))
    else {
        return Ok(None);
    };
    let is_exact = matches!(
        (from, through),
        (F16 | BF16, F32 | F64)
            | (F32, F64)
            | (I8 | U8 | I16 | U16, I32 | I64)
            | (I32 | U32, I64)
            | (Bool, U8 | I8 | I32 | I64 | F16 | F32 | F64)
    );
    // A number's formatting as a string depends on its source type.
    if is_exact && to != String {
        found.add(Node { inputs: vec![x.into()], ..found.node.clone() })
    } else {
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn reads_every_version() {
        let input = || [vector([1.5f32, -1000.0])];
        assert_eq!(node("Cast", 1).with("to", "INT32").output(input()), vector([1, -1000]));
        assert_eq!(node("Cast", 13).with("to", DType::Bool).output(input()), vector([true, true]));
        let to_eight_bits = node("Cast", 19).with("to", DType::F8E5M2);
        assert_eq!(to_eight_bits.output([vector([1e9f32])]).bytes(), [0x7b]);
        assert_eq!(to_eight_bits.with("saturate", 0).output([vector([1e9f32])]).bytes(), [0x7c]);
        let like = Tensor::zeros(DType::F8E8M0, &[0]).unwrap();
        assert_eq!(
            node("CastLike", 24).with("round_mode", "down").output([vector([3f32]), like]).bytes(),
            [128]
        );
    }

    #[test]
    fn threads_convert_every_part() {
        let (input, expected): (Vec<i32>, Vec<f64>) = (0..100_003).map(|n| (n, f64::from(n))).unzip();
        assert_eq!(node("Cast", 13).with("to", DType::F64).output([vector(input)]), vector(expected));
    }

    #[test]
    fn refuses_what_is_no_real_type() {
        node("Cast", 13).with("to", DType::Complex64).fails([vector([1f32])], "no conversion to complex64");
        node("Cast", 13).with("to", 99).fails([vector([1f32])], "no element type");
    }
}
