use super::pattern::Pattern;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<RegexFullMatch>("RegexFullMatch")];

#[derive(Clone, Debug, PartialEq)]
pub struct RegexFullMatch(Shared<Pattern>);

impl Read for RegexFullMatch {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self(Shared::new(Pattern::new(node.required("pattern", NodeReader::string)?)?)))
    }
}

impl Op for RegexFullMatch {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::Bool);
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        for (matches, text) in output.bits_mut::<u8>()?.iter_mut().zip(cx.input(0)?.as_strings()?) {
            *matches = self.0.matches_all_of(text).into();
        }
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::elementwise(cx, input, axis)
    }
}
