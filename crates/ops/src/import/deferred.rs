//! Deferred lowering, for operators whose input ranks or constants are not known at load time.

use crate::prelude::*;
use crate::schema::Schema;

/// At run time, inputs of up to this many elements are passed to the lowering as constants.
const MAX_KNOWN: usize = 1024;

/// An operator that cannot be lowered until more is known, such as a rank or a list of axes.
/// The operator is lowered as soon as that is known, at the latest during each run. So [`Lower`] may ask for
/// whatever it needs, and every model still runs.
#[derive(Debug)]
pub(super) struct DeferredLowering {
    node: Node,
    schema: &'static Schema,
    read: Reader,
}

impl DeferredLowering {
    pub fn new(node: &Node, schema: &'static Schema, read: Reader) -> Self {
        Self { node: node.clone(), schema, read }
    }

    fn decompose(&self, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        NodeReader::new(&self.node, self.schema, None).read_with(self.read)?.lower(to, inputs.clone())
    }
}

impl PartialEq for DeferredLowering {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Op for DeferredLowering {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        for output in 0..self.output_count() {
            let dtype = self.schema.output_dtype(output, |input| cx.dtype(input).ok());
            dtype.into_iter().for_each(|dtype| cx.set_dtype(output, dtype));
        }
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (mut program, mut given) = (crate::new_program(cx.cpu), Vec::new());
        let mut operand = |value: &Value| match value {
            Value::Tensor(tensor) if tensor.len() <= MAX_KNOWN => program.constant(tensor.clone()),
            _ => {
                given.push(value.clone());
                program.add_input(Fact::of(value).portable())
            }
        };
        let inputs = (0..cx.input_count()).map(|input| cx.value(input).ok().map(&mut operand)).collect();
        self.decompose(&mut program, &inputs)?
            .into_iter()
            .take(self.output_count())
            .for_each(|output| program.add_output(output));
        program.eliminate_dead_code();
        for (output, value) in program.evaluate(&given, cx.control)?.into_iter().enumerate() {
            let (found, expected) = (value.as_tensor()?.dtype(), cx.output_dtype(output));
            if found != expected {
                bail!(Unsupported, "to give {found}, it needs the model to declare the shapes of its inputs");
            }
            cx.set(output, value)?;
        }
        Ok(())
    }

    fn name(&self) -> Cow<'static, str> {
        self.schema.name.into()
    }

    fn output_count(&self) -> usize {
        self.node.outputs.iter().rposition(|name| !name.is_empty()).map_or(1, |last| last + 1)
    }

    /// The deferred operator might be random, so it must not be constant-folded or merged by CSE.
    fn is_pure(&self) -> bool {
        false
    }

    fn write(&self, _: &mut dyn Writer, _: &[String]) -> Result<Vec<String>> {
        bail!(Unsupported, "too little is known of the shapes of its inputs to decompose it")
    }

    fn inline(&self, to: &mut Program, inputs: &Inputs) -> Result<Option<Values>> {
        match self.decompose(to, inputs) {
            Err(error) if error.kind() == ErrorKind::Undetermined => Ok(None),
            outputs => outputs.map(Some),
        }
    }
}
