use super::fields::Block;
use super::{lattices, scaled};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("DequantizePacked", dequantize_packed)];

/// A GGUF block quantisation format.
#[derive(Clone, Copy, Debug)]
struct Format {
    elements: usize,
    bytes: usize,
    decode: fn(Block, &mut [f32]),
}

macro_rules! formats {
    ($($family:ident::$name:ident: $elements:literal in $bytes:literal,)*) => {
        const FORMATS: &[(&str, Format)] = &[$((
            concat!("gguf:", stringify!($name)),
            Format {
                elements: $elements,
                bytes: $bytes,
                decode: |block, output| output.iter_mut().zip(0..).for_each(|(to, at)| *to = $family::$name(block, at)),
            },
        )),*];
    };
}

formats! {
    scaled::q1_0: 128 in 18,
    scaled::q2_0: 64 in 18,
    scaled::q4_0: 32 in 18,
    scaled::q4_1: 32 in 20,
    scaled::q5_0: 32 in 22,
    scaled::q5_1: 32 in 24,
    scaled::q8_0: 32 in 34,
    scaled::q8_1: 32 in 36,
    scaled::q2_k: 256 in 84,
    scaled::q3_k: 256 in 110,
    scaled::q4_k: 256 in 144,
    scaled::q5_k: 256 in 176,
    scaled::q6_k: 256 in 210,
    scaled::q8_k: 256 in 292,
    scaled::tq1_0: 256 in 54,
    scaled::tq2_0: 256 in 66,
    scaled::iq4_nl: 32 in 18,
    scaled::iq4_xs: 256 in 136,
    scaled::mxfp4: 32 in 17,
    scaled::nvfp4: 64 in 36,
    lattices::iq1_s: 256 in 50,
    lattices::iq1_m: 256 in 56,
    lattices::iq2_xxs: 256 in 66,
    lattices::iq2_xs: 256 in 74,
    lattices::iq2_s: 256 in 82,
    lattices::iq3_xxs: 256 in 98,
    lattices::iq3_s: 256 in 110,
}

/// Dequantises the raw bytes of a tensor in a GGUF block format.
fn dequantize_packed(node: &mut NodeReader) -> Result<Lowering> {
    let (name, shape) =
        (node.required("format", NodeReader::string)?, node.required("shape", NodeReader::ints)?);
    let format = node.choice("format", FORMATS)?;
    let fits = shape.last().is_some_and(|size| size % format.elements as i64 == 0);
    ensure!(fits, "its shape {shape:?} does not end in whole blocks of {} elements", format.elements);
    let dtype = node.dtype("output_dtype")?.unwrap_or(DType::F32);
    ensure!(
        dtype.is_float() && dtype.size() > 1,
        "its output_dtype is {dtype}, not a float of 16 bits or more"
    );
    let shape = shape.iter().map(|&size| size.into()).collect();
    let blocks = DequantizePacked { name: name.into(), format, shape };
    lowering(move |to, inputs| {
        let decoded = to.add(blocks, [inputs.get(0)?])?;
        to.cast(decoded, dtype)
    })
}

/// The primitive op, whose output is always `f32`.
#[derive(Debug)]
struct DequantizePacked {
    name: String,
    format: Format,
    shape: Dims,
}

impl PartialEq for DequantizePacked {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.shape) == (&other.name, &other.shape)
    }
}

impl Op for DequantizePacked {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::F32);
        cx.set_shape(0, self.shape.clone())?;
        let bytes =
            Dim::product(&self.shape).div_floor(&self.format.elements.into()) * self.format.bytes as i64;
        ensure!(!bytes.is_unknown(), "its shape {} is too large", ShowDims(&self.shape));
        check_shape(cx.shape(0)?, &[bytes], "its input")
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output, Format { elements, bytes, decode }) =
            (cx.input(0)?.bytes(), cx.allocate(0)?, self.format);
        cx.cpu.threads.for_rows(
            output.as_mut_slice::<f32>()?,
            elements,
            8 * elements,
            |blocks, output| {
                for (block, output) in blocks.zip(output.chunks_exact_mut(elements)) {
                    decode(Block(&input[block * bytes..][..bytes]), output);
                }
                Ok(())
            },
        )?;
        cx.set(0, output)
    }
}
