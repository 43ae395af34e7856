use super::{check_room_for_pieces, infer_lists, set_lists};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<StringSplit>("StringSplit")];

/// Outputs: the parts of each string, and the number of parts.
#[derive(Clone, Debug, PartialEq)]
pub struct StringSplit {
    /// If empty, runs of white space separate the parts.
    delimiter: String,
    most_parts: usize,
}

impl Read for StringSplit {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let splits = node.int("maxsplit")?.and_then(|splits| usize::try_from(splits).ok());
        Ok(Self {
            delimiter: node.string("delimiter")?.unwrap_or_default().into(),
            most_parts: splits.unwrap_or(usize::MAX).saturating_add(1),
        })
    }
}

impl StringSplit {
    fn split<'t>(&self, text: &'t str) -> Vec<&'t str> {
        if !self.delimiter.is_empty() {
            return text.splitn(self.most_parts, &self.delimiter).collect();
        }
        let (mut parts, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let may_split = parts.len() + 1 < self.most_parts;
            let (part, tail) =
                rest.split_once(char::is_whitespace).filter(|_| may_split).unwrap_or((rest, ""));
            parts.push(part);
            rest = tail.trim_start();
        }
        parts
    }
}

impl Op for StringSplit {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(1, DType::I64);
        cx.set_shape(1, cx.shape(0)?)?;
        infer_lists(cx)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        check_room_for_pieces(cx.input(0)?.as_strings()?)?;
        let lists: Vec<_> = cx.input(0)?.as_strings()?.iter().map(|text| self.split(text)).collect();
        let mut counts = cx.allocate(1)?;
        counts.as_mut_slice()?.iter_mut().zip(&lists).for_each(|(count, list)| *count = list.len() as i64);
        cx.set(1, counts)?;
        set_lists(cx, &lists, "")
    }

    fn output_count(&self) -> usize {
        2
    }
}
