//! The graph's side of quantisation: which layers there are, where activations become 8-bit, and the nodes to write.
//!
//! The numbers come from calibration, which needs a session, and so is in `sardonyx-tools`.

mod editor;
mod half;
mod integer;
mod layers;
mod placement;

pub use half::{float_values, narrowed, write_half};
pub use integer::{Codes, Encoding, Grid, LayerEncoding, write_integer};
pub use layers::{Layer, Layers, Weights};
pub use placement::{Group, Placement, Site};

use self::editor::Editor;
use crate::prelude::*;
use crate::wiring::{densify_weights, inline_functions, rename_in_node};
use crate::{convert, simplify};

/// The end of the name of a value whose channels have each been divided by a factor. The rest is its original name.
pub const SMOOTHED: &str = "/smoothed";

/// The domain and name of the operator that [`with_observers`] adds.
pub const OBSERVER: [&str; 2] = ["sardonyx.calibration", "Observe"];

/// The model as the other functions need it: of at least this opset, with no functions, with norms folded into the layers
/// before them, and with names that are unique across subgraphs.
pub fn prepare(source: &Model, least_opset: i64) -> Result<Model> {
    let opset = source.opset("").map_or(least_opset, |own| own.max(least_opset));
    let needs_converting = source.opset("") != Some(opset) || !source.functions.is_empty();
    let mut model = if needs_converting { convert(source, opset)? } else { source.clone() };
    inline_functions(&mut model)?;
    densify_weights(&mut model.graph)?;
    simplify(&model)
}

/// Passes each of these values through an [`OBSERVER`] node, whose attribute `index` is the value's.
pub fn with_observers(source: &Model, values: &HashMap<&str, usize>) -> Result<Model> {
    let mut model = source.clone();
    model.opsets.push(OpsetImport::new(OBSERVER[0], 1));
    let observer = |input: &str, output: &str, index: usize| Node {
        domain: OBSERVER[0].into(),
        ..Node::new(OBSERVER[1], vec![input.into()], vec![output.into()])
            .with_attribute("index", index as i64)
    };
    Editor::edit(&mut model, &mut |to, graph| {
        let mut renaming = HashMap::new();
        for (input, &index) in graph.inputs.iter().filter_map(|input| values.get_key_value(&*input.name)) {
            let observed = to.names.fresh(input);
            to.nodes.push(observer(input, &observed, index));
            renaming.insert(input.to_string(), observed);
        }
        for mut node in std::mem::take(&mut graph.nodes) {
            rename_in_node(&mut node, &renaming);
            let mut after = Vec::new();
            for output in &mut node.outputs {
                if let Some(&index) = values.get(&**output) {
                    let name = std::mem::replace(output, to.names.fresh(output));
                    after.push(observer(output, &name, index));
                }
            }
            to.nodes.extend([node].into_iter().chain(after));
        }
        Ok(())
    })?;
    Ok(model)
}
