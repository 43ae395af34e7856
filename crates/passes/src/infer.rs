//! Shape inference for a whole model, which stores the results in `value_info`.

use crate::prelude::*;
use crate::standardize::standardize;

/// Standardises a model and then calls [`describe`], so that other tools' inference agrees with the declared shapes.
pub fn infer_shapes(source: &Model) -> Result<Model> {
    let mut model = source.clone();
    standardize(&mut model)?;
    describe(&model)
}

/// Gives every computed value whose type can be known an entry in `value_info`, and completes the outputs.
pub fn describe(model: &Model) -> Result<Model> {
    describe_with(model, GraphRewriter::new(model, Trust::Shapes)?)
}

pub fn describe_with(model: &Model, mut rewriter: GraphRewriter) -> Result<Model> {
    let mut model = model.clone();
    let mut pass = InferPass { adds: true, keeps_sizes: true, ..InferPass::default() };
    rewriter.rewrite(&mut pass, &mut model)?;
    for (position, types) in pass.functions {
        let function = &mut model.functions[position];
        let claimed: HashSet<&str> = function.value_infos.iter().map(|info| info.name.as_str()).collect();
        let names =
            function.nodes.iter().flat_map(Node::named_outputs).filter(|name| !claimed.contains(name));
        let agreed: Vec<_> =
            names.filter_map(|name| Some(ValueInfo::new(name, types.get(name)?.clone()?))).collect();
        // Functions have had `value_info` since IR version 10.
        function.value_infos.extend(agreed.into_iter().filter(|_| model.ir_version >= 10));
    }
    Ok(model)
}

/// Updates the existing declared shapes after an edit. With `sizes_freed`, drops static sizes that cannot be proved.
pub fn refresh_shapes(model: &mut Model, sizes_freed: bool) -> Result<()> {
    let mut pass = InferPass { keeps_sizes: !sizes_freed, ..InferPass::default() };
    if sizes_freed {
        let infos = model.functions.iter_mut().flat_map(|function| &mut function.value_infos);
        infos.flat_map(|info| &mut info.ty).for_each(forget_sizes);
    }
    GraphRewriter::new(model, if sizes_freed { Trust::Names } else { Trust::Shapes })?
        .rewrite(&mut pass, model)
}

#[derive(Default)]
struct InferPass {
    adds: bool,
    /// Whether an input or output keeps a declared static size where inference finds none.
    keeps_sizes: bool,
    /// For each function, the types of its values. `None` where two calls differ.
    functions: HashMap<usize, HashMap<String, Option<Type>>>,
    calls: Vec<usize>,
}

impl Pass for InferPass {
    fn node(&mut self, rewriter: &mut GraphRewriter, mut node: Node) -> Result<()> {
        let fault = rewriter.visit(self, &mut node)?;
        if let Some(callee) =
            rewriter.env.definitions.callee(&node).filter(|callee| self.adds && !self.calls.contains(callee))
        {
            self.calls.push(callee);
            let body = rewriter.rewrite_call(self, callee, &node)?;
            self.calls.pop();
            let values = body.declarations().filter(|_| fault.is_none());
            let mut found: HashMap<_, _> =
                values.map(|value| (value.name.clone(), value.ty.clone())).collect();
            if let Some(earlier) = self.functions.get(&callee) {
                found.retain(|name, ty| earlier.get(name) == Some(ty));
            }
            self.functions.insert(callee, found);
        }
        rewriter.push(node);
        Ok(())
    }

    fn finish(&mut self, rewriter: &mut GraphRewriter, graph: &mut Graph) -> Result<()> {
        if self.adds {
            let declared: HashSet<&str> = graph.declarations().map(|value| value.name.as_str()).collect();
            let computed = graph.nodes.iter().flat_map(Node::named_outputs);
            let missing = computed.filter(|name| !declared.contains(name) && rewriter.fact(name).is_some());
            let missing: Vec<_> = missing.map(|name| ValueInfo::new(name, None)).collect();
            graph.value_infos.extend(missing);
        }
        let is_main = rewriter.path().is_empty();
        let inputs = graph.inputs.iter_mut().filter(|_| !is_main);
        for port in inputs.chain(&mut graph.outputs) {
            update(port, rewriter.fact(&port.name), self.keeps_sizes, is_main && !self.adds);
        }
        for value in &mut graph.value_infos {
            update(value, rewriter.fact(&value.name), false, false);
        }
        Ok(())
    }
}

fn forget_sizes(ty: &mut Type) {
    ty.axes_mut().filter(|axis| axis.name().is_none()).for_each(|axis| axis.size = AxisSize::Unknown);
}

/// Overwrites a declared type with the inferred one. With `keeps_names`, only a number replaces a `dim_param`.
fn update(value: &mut ValueInfo, fact: Option<&Fact>, keeps_sizes: bool, keeps_names: bool) {
    let Some(inferred) = fact.map(Fact::to_type) else { return };
    let Some(declared) = value.ty.as_mut().filter(|ty| ty.kind != TypeKind::Unspecified) else {
        value.ty = Some(inferred).filter(|ty| ty.kind != TypeKind::Unspecified);
        return;
    };
    if !keeps_sizes {
        forget_sizes(declared);
    }
    let (TypeKind::Tensor(declared), TypeKind::Tensor(inferred)) = (&mut declared.kind, inferred.kind) else {
        return;
    };
    declared.dtype = inferred.dtype;
    match (&mut declared.shape, inferred.shape) {
        (Some(old), Some(new)) if old.len() == new.len() => {
            for (old, new) in old.iter_mut().zip(new) {
                match new.size {
                    AxisSize::Unknown => {}
                    AxisSize::Named(_) if keeps_names && old.name().is_some() => {}
                    size => old.size = size,
                }
            }
        }
        (old, Some(new)) => *old = Some(new),
        (_, None) => {}
    }
}
