use crate::check::validate;
use crate::convert::set_ir_version;
use crate::infer::refresh_shapes;
use crate::prelude::*;
use crate::wiring::eliminate_dead_code;

/// The operators that may stand between a classifier's last layer and its output.
const AFTER_HEAD: [&str; 8] =
    ["Identity", "Softmax", "LogSoftmax", "Sigmoid", "Flatten", "Squeeze", "Relu", "GlobalAveragePool"];

/// Reinitialises the last layer before `output` for fine-tuning on `classes` classes, and names the new weights.
/// `uniform` draws numbers from 0 to 1.
pub fn with_new_head(
    source: &Model,
    output: &str,
    classes: usize,
    uniform: &mut dyn FnMut() -> f64,
) -> Result<(Model, Vec<String>)> {
    let mut model = source.clone();
    set_ir_version(&mut model, source.ir_version.max(4));
    let (mut names, graph) = (Names::of(&model.graph), &mut model.graph);
    let head = head_before(graph, output).ok_or_else(|| {
        err!(Unsupported, "{output:?} does not come from a Gemm, MatMul or Conv with stored weights")
            .with_hint("add a last layer with a builder, and name its weights for training")
    })?;
    let (mut new, mut old) = (Vec::new(), HashSet::new());
    for (index, &(node, input, axis)) in head.iter().enumerate() {
        let name = graph.nodes[node].inputs[input].clone();
        let Some(like) = stored(graph, &name) else { continue };
        let (mut shape, dtype) = (like.shape().to_vec(), like.dtype());
        let axis = resolve_axis(axis, shape.len())?;
        shape[axis] = classes;
        let count = sardonyx_tensor::element_count(&shape)?;
        // The weights start small, so that no class is preferred at first. A bias starts at zero.
        let bound = if index == 0 { (classes as f64 / count as f64).sqrt() } else { 0.0 };
        let mut tensor = Tensor::zeros(DType::F64, &shape)?;
        tensor.as_mut_slice::<f64>()?.fill_with(|| bound * (2.0 * uniform() - 1.0));
        new.push(names.fresh(["head.weight", "head.bias"][index]));
        graph.initializers.push(Initializer::new(&new[index], tensor.cast(dtype)?));
        graph.nodes[node].inputs[input].clone_from(&new[index]);
        old.insert(name);
    }
    let used: HashSet<String> = graph.nodes.iter().flat_map(Node::used_names).map(String::from).collect();
    graph.inputs.retain(|input| used.contains(&input.name) || !old.contains(&input.name));
    eliminate_dead_code(graph, |name| !old.contains(name));
    refresh_shapes(&mut model, false)?;
    Ok((validate(model, [source])?, new))
}

/// For the last layer's weights and then any bias: the node, its input, and the axis of the classes.
type Head = Vec<(usize, usize, i64)>;

fn stored<'a>(graph: &'a Graph, name: &str) -> Option<&'a Weight> {
    graph.initializers.iter().find(|stored| stored.name == name).map(|stored| &stored.weight)
}

fn head_before<'a>(graph: &'a Graph, mut value: &'a str) -> Option<Head> {
    let (index, mut bias) = (UseDef::new(&graph.nodes), None);
    for _ in 0..graph.nodes.len() {
        let position = index.producer(value)?;
        let node = &graph.nodes[position];
        let is_stored = |input: usize| node.input(input).and_then(|name| stored(graph, name)).is_some();
        let setting = |name: &str| node.attribute(name).and_then(AttributeValue::as_int);
        let axis = match node.op_type.as_str() {
            "Gemm" => i64::from(setting("transB").unwrap_or(0) == 0),
            "MatMul" => -1,
            "Conv" if setting("group").unwrap_or(1) == 1 => 0,
            "Add" if bias.is_none() => {
                let side = (0..2).find(|&side| is_stored(side))?;
                (bias, value) = (Some((position, side, -1)), node.input(1 - side)?);
                continue;
            }
            other if AFTER_HEAD.contains(&other) && bias.is_none() => {
                value = node.input(0)?;
                continue;
            }
            _ => return None,
        };
        if node.input(2).is_some() && (!is_stored(2) || bias.replace((position, 2, -1)).is_some()) {
            return None;
        }
        return is_stored(1).then(|| [(position, 1, axis)].into_iter().chain(bias).collect());
    }
    None
}
