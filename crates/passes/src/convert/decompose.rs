//! Decomposition: lowers a node to IR ops, and emits those as standard ONNX nodes.

use crate::prelude::*;

/// Constant folding stops at this many elements: larger weights are kept, and larger constants are computed.
const MAX_FOLDED: usize = 256;

pub fn decompose(to: &mut GraphRewriter, node: &Node, opset: i64) -> Result<Vec<String>> {
    let mut program = sardonyx_ops::new_program(to.env.cpu());
    program.largest_folded = MAX_FOLDED;
    let (mut values, mut names) = (HashMap::new(), HashMap::new());
    for name in node.used_names() {
        let fact = to.fact(name).ok_or_else(|| err!(Unsupported, "the type of {name:?} is not known"))?;
        let value = match fact.weight().filter(|weight| weight.len() <= MAX_FOLDED) {
            Some(weight) => program.constant(weight.clone()),
            None => program.add_input(fact.portable()),
        };
        values.insert(name, value);
        names.insert(value, name.to_owned());
    }
    let opsets = [OpsetImport::new(&node.domain, opset)];
    let (results, _) = to.env.definitions.add_node(&mut program, node, &opsets, values)?;
    let wanted = |index: usize| node.output(index).map(|_| results[index]);
    (0..node.outputs.len()).filter_map(wanted).for_each(|result| program.add_output(result));
    program.eliminate_dead_code();

    for value in program.values().filter(|&value| program.uses(value) > 0) {
        if let Some(weight) = program.fact(value).weight() {
            names.entry(value).or_insert_with(|| to.constant(weight.clone()));
        }
    }
    let name_of = |names: &HashMap<_, String>, value: Option<_>| {
        value.and_then(|value| names.get(&value).cloned()).unwrap_or_default()
    };
    for part in program.schedule().into_iter().filter_map(|id| program.node(id)) {
        let inputs = part.inputs.0.iter().map(|&input| name_of(&names, input)).collect_vec();
        names.extend(part.outputs.iter().copied().zip(part.op.write(to, &inputs)?));
    }
    Ok((0..node.outputs.len()).map(|index| name_of(&names, wanted(index))).collect())
}
