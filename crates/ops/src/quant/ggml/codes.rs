//! Pack and Unpack: small codes as a bit stream, least significant bit first, restarted for each line along an axis.

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Pack>("Pack"), operator::<Unpack>("Unpack")];

/// Each group of codes is stored as the base-`radix` digits of one number, in as few bits as possible.
#[derive(Clone, Debug, PartialEq)]
struct Coding {
    axis: i64,
    radix: u64,
    group: usize,
    /// `radix ^ group`: the number of values that a group can have.
    limit: u64,
}

impl Read for Coding {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let (radix, group) = match (node.int("bits")?, node.int("radix")?, node.int("group_size")?) {
            (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256), Some(group @ 1..=63)) => (radix, group),
            _ => bail!(
                Invalid,
                "it needs either bits from 1 to 8, or a radix from 2 to 256 and a group_size from 1 to 62"
            ),
        };
        let limit = radix.checked_pow(group as u32);
        let limit =
            limit.ok_or_else(|| err!(Invalid, "{group} digits of radix {radix} do not fit 63 bits"))? as u64;
        Ok(Self { axis: node.int("axis")?.unwrap_or(-1), radix: radix as u64, group: group as usize, limit })
    }
}

impl Coding {
    fn group_bits(&self) -> usize {
        (self.limit - 1).ilog2() as usize + 1
    }

    fn word_count(&self, codes: &Dim, word: DType) -> Dim {
        (codes.div_ceil(self.group as i64) * self.group_bits() as i64).div_ceil(word.bits() as i64)
    }

    /// Calls `convert` on each line of the input and of the output, both made contiguous.
    fn for_lines<From: Number, To: Number>(
        &self,
        cx: &mut Run,
        convert: fn(&Self, &[From], &mut [To]) -> Result<()>,
    ) -> Result<()> {
        let (input, mut output) = (cx.input(0)?, cx.allocate(0)?);
        let axis = resolve_axis(self.axis, input.rank())?;
        let ([_, taken, inner], given) = (around_axis(input.shape(), axis), output.shape()[axis]);
        let (input, len) = (input.as_slice::<From>()?, given * inner);
        cx.cpu.threads.for_rows(output.as_mut_slice::<To>()?, len, 8 * len, |blocks, output| {
            let (mut from, mut to) = (Vec::new(), vec![To::default(); given]);
            for (block, output) in blocks.zip(output.chunks_exact_mut(len)) {
                for column in 0..inner {
                    from.clear();
                    from.extend(input[block * taken * inner + column..].iter().step_by(inner).take(taken));
                    convert(self, &from, &mut to)?;
                    output[column..]
                        .iter_mut()
                        .step_by(inner)
                        .zip(&to)
                        .for_each(|(to, element)| *to = *element);
                }
            }
            Ok(())
        })?;
        cx.set(0, output)
    }

    fn pack<Word: Number>(&self, codes: &[u8], words: &mut [Word]) -> Result<()> {
        if let Some(code) = codes.iter().find(|&&code| u64::from(code) >= self.radix) {
            bail!(Invalid, "the code {code} is not below {}", self.radix);
        }
        let (mut groups, mut pending, mut held) = (codes.chunks(self.group), 0u128, 0);
        for word in words {
            while held < Word::DTYPE.bits() {
                let digits = groups.next().unwrap_or_default().iter().rev();
                pending |=
                    u128::from(digits.fold(0, |number, &digit| number * self.radix + u64::from(digit)))
                        << held;
                held += self.group_bits();
            }
            *word = Word::from_u64(pending as u64);
            (pending, held) = (pending >> Word::DTYPE.bits(), held - Word::DTYPE.bits());
        }
        Ok(())
    }

    fn unpack<Word: Number>(&self, words: &[Word], codes: &mut [u8]) -> Result<()> {
        let (mut words, mut pending, mut held, bits) = (words.iter(), 0u128, 0, self.group_bits());
        for group in codes.chunks_mut(self.group) {
            while held < bits {
                pending |= (words.next().map_or(0, |word| word.to_i64()) as u128) << held;
                held += Word::DTYPE.bits();
            }
            let mut number = pending as u64 & ((1 << bits) - 1);
            ensure!(
                number < self.limit,
                "{number} is no group of {} digits of radix {}",
                self.group,
                self.radix
            );
            (pending, held) = (pending >> bits, held - bits);
            for code in group {
                (*code, number) = ((number % self.radix) as u8, number / self.radix);
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pack {
    coding: Coding,
    word: DType,
}

impl Read for Pack {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let word = node.dtype("output_type")?.unwrap_or(DType::U8);
        ensure!(
            matches!(word, DType::U8 | DType::U32),
            "its output_type is {word}, but must be uint8 or uint32"
        );
        Ok(Self { coding: Coding::read(node)?, word })
    }
}

impl Op for Pack {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, self.word);
        let mut shape = Dims::from(cx.shape(0)?);
        let axis = resolve_axis(self.coding.axis, shape.len())?;
        shape[axis] = self.coding.word_count(&shape[axis], self.word);
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        match self.word {
            DType::U8 => self.coding.for_lines(cx, Coding::pack::<u8>),
            _ => self.coding.for_lines(cx, Coding::pack::<u32>),
        }
    }
}

/// Inputs: the packed words, and the number of codes in each line.
#[derive(Clone, Debug, PartialEq)]
pub struct Unpack(Coding);

impl Read for Unpack {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Coding::read(node).map(Self)
    }
}

impl Op for Unpack {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::U8);
        let (mut shape, count) = (Dims::from(cx.shape(0)?), cx.one_dim(1, "its count")?);
        let (axis, words) =
            (resolve_axis(self.0.axis, shape.len())?, self.0.word_count(&count, cx.dtype(0)?));
        ensure!(count.known().is_none() || !words.is_unknown(), "its count of {count} is too large");
        ensure!(
            words.equals(&shape[axis]) != Some(false),
            "{count} codes take {words} words, not {}",
            shape[axis]
        );
        shape[axis] = count;
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        match cx.input(0)?.dtype() {
            DType::U8 => self.0.for_lines(cx, Coding::unpack::<u8>),
            _ => self.0.for_lines(cx, Coding::unpack::<u32>),
        }
    }
}
