use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<MurmurHash3>("MurmurHash3").in_domain(MICROSOFT)];

/// The 32-bit MurmurHash3 of each string, or of the little-endian bytes of each number.
#[derive(Clone, Debug, PartialEq)]
pub struct MurmurHash3 {
    seed: u32,
    dtype: DType,
}

impl Read for MurmurHash3 {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let dtype = if node.flag("positive", true)? { DType::U32 } else { DType::I32 };
        Ok(Self { seed: node.int("seed")?.unwrap_or(0) as u32, dtype })
    }
}

impl Op for MurmurHash3 {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, self.dtype);
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output) = (cx.input(0)?, cx.allocate(0)?);
        let (strings, size) = (input.as_strings().ok(), input.dtype().size());
        for (index, hash) in output.bits_mut::<u32>()?.iter_mut().enumerate() {
            let mut key =
                strings.map_or_else(|| &input.bytes()[index * size..][..size], |all| all[index].as_bytes());
            *hash = murmur3::murmur3_32(&mut key, self.seed).map_err(|error| err!(Invalid, "{error}"))?;
        }
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::elementwise(cx, input, axis)
    }
}
