use super::reshaping::reshaping;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    reshaping::<Squeeze>("Squeeze")
        .adapters(&[
            down(11, |cx| axes_from_front(cx, 0)),
            AXES_AS_INPUT,
            down(13, |cx| cx.input_to_list(1, "axes")),
        ])
        .quirk(empty_axes)
        .standardization(|_| true, drop_empty_axes),
    reshaping::<Unsqueeze>("Unsqueeze").adapters(&[
        down(11, |cx| axes_from_front(cx, cx.list("axes").map_or(0, |axes| axes.len()))),
        AXES_AS_INPUT,
        down(
            13,
            |cx| if cx.has_input(1) { cx.input_to_list(1, "axes") } else { cx.replace_with([cx.input(0)]) },
        ),
    ]),
];

/// Inputs: the data, and the axes of size 1 to remove. Without axes, all axes of size 1 are removed.
#[derive(Clone, Debug, PartialEq)]
pub struct Squeeze;

impl Read for Squeeze {
    fn read(node: &mut NodeReader) -> Result<Self> {
        node.ints_as_input("axes", 1)?;
        Ok(Self)
    }
}

impl Op for Squeeze {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let shape = cx.shape(0)?;
        if !cx.has(1) || cx.dims(1)?.is_empty() {
            if shape.iter().any(|size| size.equals(&Dim::ONE).is_none()) {
                return Err(undetermined());
            }
            return cx
                .set_shape(0, shape.iter().filter(|size| **size != Dim::ONE).cloned().collect::<Dims>());
        }
        let count = cx.dims(1)?.len();
        ensure!(count <= shape.len(), "cannot remove {count} axes from {}", ShowDims(shape));
        cx.set_rank(0, shape.len() - count);
        let axes = resolve_axes(&cx.ints(1)?, shape.len())?;
        for &axis in &axes {
            let may_be_one = shape[axis].equals(&Dim::ONE) != Some(false);
            ensure!(may_be_one, "cannot remove axis {axis} of {}, as its size is not 1", ShowDims(shape));
        }
        let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
        cx.set_shape(0, kept.map(|axis| shape[axis].clone()).collect::<Dims>())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        cx.set_view(0)
    }

    fn only_reshapes(&self, _: &Infer) -> bool {
        true
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, Squeeze(..inputs))?])
    }
}

/// Inputs: the data, and the positions in the output of the new axes of size 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Unsqueeze;

impl Read for Unsqueeze {
    fn read(node: &mut NodeReader) -> Result<Self> {
        node.ints_as_input("axes", 1)?;
        Ok(Self)
    }
}

impl Op for Unsqueeze {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let added = cx.dims(1)?.len();
        let mut shape = Dims::from(cx.shape(0)?);
        cx.set_rank(0, shape.len() + added);
        let mut axes = resolve_axes(&cx.ints(1)?, shape.len() + added)?;
        axes.sort_unstable();
        axes.into_iter().for_each(|axis| shape.insert(axis, Dim::ONE));
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        cx.set_view(0)
    }

    fn only_reshapes(&self, _: &Infer) -> bool {
        true
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, Unsqueeze(..inputs))?])
    }
}

const AXES_AS_INPUT: Adapter = up(13, |cx| cx.list_to_input("axes", 1));

fn empty_axes(graph: &dyn Writer, node: &Node) -> Option<&'static str> {
    let listed = NodeReader::in_graph(graph, node).ok()?.ints("axes").ok()?.map(<[i64]>::len);
    (listed.or_else(|| graph.fact(node.input(1)?)?.count())? == 0).then_some(
        "its list of axes is empty; sardonyx and ONNX Runtime then remove every axis of size 1, and others none",
    )
}

fn drop_empty_axes(cx: &mut Rewrite) -> Result<bool> {
    let is_empty = empty_axes(&**cx, cx.node).is_some();
    if is_empty {
        cx.remove("axes");
        cx.node.inputs.truncate(1);
    }
    Ok(is_empty)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn removes_and_adds_axes_of_size_one() {
        assert_eq!(node("Squeeze", 13).output([counting(&[1, 3, 1])]), counting(&[3]));
        assert_eq!(
            node("Squeeze", 11).with("axes", vec![-1]).output([counting(&[1, 3, 1])]),
            counting(&[1, 3])
        );
        assert_eq!(node("Unsqueeze", 13).output([counting(&[3]), vector([-1i64, 0])]), counting(&[1, 3, 1]));
        node("Squeeze", 13).fails([counting(&[3]), vector([0i64])], "its size is not 1");
    }
}
