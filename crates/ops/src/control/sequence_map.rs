use sardonyx_tensor::Sequence;

use crate::container::items_of;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] =
    &[operator::<SequenceMap>("SequenceMap").adapters(&[down(17, map_as_loop)])];

/// Runs the body on each item of the input sequences. A tensor input is passed whole to every iteration.
#[derive(Clone, Debug, PartialEq)]
pub struct SequenceMap {
    body: Body,
}

impl Read for SequenceMap {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let item = |input: usize| {
            node.fact(input).and_then(|fact| {
                if input == 0 || fact.container.is_some() { fact.item() } else { Ok(fact.clone()) }
            })
        };
        let inputs = (0..node.input_count()).map(item).collect::<Result<Vec<_>>>()?;
        Ok(Self { body: node.body("body", &inputs)? })
    }
}

impl Op for SequenceMap {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        (0..self.output_count())
            .for_each(|output| cx.set_fact(output, Fact::sequence_of(self.body.output(output))));
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let given = cx.values(0..cx.input_count() - self.body.captures)?;
        let (count, mut arguments) = (items_of(cx.value(0)?)?.len(), self.body.arguments(cx, given.clone())?);
        let sequence = |(input, value)| Some((input, items_of(value).ok()?));
        let sequences: Vec<(usize, _)> = given.iter().enumerate().filter_map(sequence).collect();
        for (input, items) in &sequences {
            ensure!(
                items.len() == count,
                "its input {input} has {} items, but its first has {count}",
                items.len()
            );
        }
        let mut results = vec![Vec::new(); self.output_count()];
        for index in 0..count {
            sequences.iter().for_each(|&(input, items)| arguments[input] = items[index].clone());
            let outputs = self.body.iterate(cx, &mut arguments, format_args!("item {index}"))?;
            results.iter_mut().zip(outputs).try_for_each(|(items, output)| push_value(items, output))?;
        }
        cx.set_all(results.into_iter().map(|items| Value::Sequence(Sequence::new(items))))
    }

    fn output_count(&self) -> usize {
        self.body.output_count()
    }

    fn bodies(&self) -> Vec<&Body> {
        vec![&self.body]
    }

    fn with_bodies(&self, mut bodies: Vec<Body>) -> Option<Arc<dyn Op>> {
        Some(Arc::new(Self { body: bodies.pop()? }))
    }
}

fn map_as_loop(cx: &mut Rewrite) -> Result<()> {
    let Some(AttributeValue::Graph(mapping)) = cx.node.attribute("body").cloned() else {
        bail!(Invalid, "it has no body")
    };
    let (inputs, outputs) = (cx.node.inputs.clone(), cx.node.outputs.clone());
    let (given, results) = (super::facts(cx, &inputs)?, super::facts(cx, &outputs)?);
    let mut operands = vec![op!(cx, SequenceLength(cx.input(0)))?.to_arg(), Tensor::scalar(true).to_arg()];
    let mut types =
        [DType::I64, DType::Bool].map(|dtype| Fact::tensor(dtype, Some(Default::default()))).to_vec();
    for result in &results {
        let dtype = result.item()?.dtype;
        let empty = cx.write("SequenceEmpty", Vec::new(), vec![Attribute::new("dtype", dtype.into())], 1)?;
        operands.push(empty[0].to_arg());
        types.push(Fact::sequence_of(&Fact::tensor(dtype, None)));
    }
    let body = cx.subgraph(&types, &mut |to, carried| {
        let item = |(input, fact): (&String, &Fact)| match fact.container {
            Some(_) => op!(to, SequenceAt(input, carried[0])),
            None => Ok(input.clone()),
        };
        let items = inputs.iter().zip(&given).map(item).collect::<Result<Vec<_>>>()?;
        let mapped = to.inline(&mapping, &items)?;
        let grown =
            carried[2..].iter().zip(&mapped).map(|(sequence, item)| op!(to, SequenceInsert(sequence, item)));
        [Ok(carried[1].clone())].into_iter().chain(grown).collect()
    })?;
    let sequences = op!(cx, Loop(..operands; body = body) => outputs.len())?;
    cx.replace_with(sequences)
}
