use crate::prelude::*;

#[derive(Clone, Debug, PartialEq)]
pub struct Cast {
    pub to: DType,
}

impl Cast {
    pub fn to(dtype: DType) -> Self {
        Self { to: dtype }
    }
}

impl Read for Cast {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self::to(node.required("to", NodeReader::dtype)?))
    }
}

impl Op for Cast {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, self.to);
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        cx.input(0)?.cast_into(&mut output)?;
        cx.set(0, output)
    }

    fn only_reshapes(&self, cx: &Infer) -> bool {
        cx.dtype(0) == Ok(self.to)
    }
}
