//! Type promotion: computing in a wider type when the target version of an operator lacks a node's type.

use sardonyx_ops::schema::{Parameter, Schema};

use crate::prelude::*;

/// Pushes a node that is already in this schema's form, with Casts around it if the schema rejects its types.
pub fn push_typed(to: &mut GraphRewriter, mut node: Node, schema: &Schema) -> Result<Vec<String>> {
    let inputs = node.inputs.iter().enumerate().map(|(index, name)| (schema.input(index), name));
    let outputs = node.outputs.iter().enumerate().map(|(index, name)| (schema.output(index), name));
    // For each type constraint: the node's type, and the type to compute in.
    let mut groups = HashMap::<u8, [DType; 2]>::new();
    for (position, (parameter, name)) in inputs.chain(outputs).enumerate() {
        let (Some(parameter), Some(fact)) = (parameter, to.fact(name)) else { continue };
        let refusal = || {
            let shown = fact.container.as_ref().map_or(fact.dtype.to_string(), |ty| ty.to_string());
            err!(
                Unsupported,
                "its {} cannot be {shown} in version {} of the operator",
                parameter.name,
                schema.since
            )
        };
        let is_tied = parameter.group != 0 && fact.container.is_none();
        match groups.get(&parameter.group) {
            Some([dtype, _]) if is_tied && *dtype != fact.dtype => return Err(refusal()),
            Some(_) if is_tied => {}
            _ if parameter.accepts(fact) => {
                groups.extend(is_tied.then_some((parameter.group, [fact.dtype; 2])))
            }
            _ if is_tied && position < node.inputs.len() => {
                let wider = wider_type(&node, parameter, fact).ok_or_else(refusal)?;
                groups.insert(parameter.group, [fact.dtype, wider]);
            }
            _ => return Err(refusal()),
        }
    }
    groups.retain(|_, [own, used]| own != used);
    if groups.is_empty() {
        return Ok(push_unchanged(to, node));
    }

    let types = |parameter: Option<&Parameter>, name: &str| {
        groups.get(&parameter?.group).filter(|_| !name.is_empty())
    };
    for (index, name) in node.inputs.iter_mut().enumerate() {
        if let Some(&[_, used]) = types(schema.input(index), name) {
            *name = to.cast(name, used)?;
        }
    }
    let mut values = to.add(node, schema.since)?;
    for (index, name) in values.iter_mut().enumerate() {
        *name = match types(schema.output(index), name) {
            // The maximum of an empty set of integers is negative, and must become false.
            Some([DType::Bool, _]) => op!(to, Greater(name.as_str(), 0))?,
            Some(&[own, _]) => to.cast(name, own)?,
            None => continue,
        };
    }
    Ok(values)
}

pub fn push_unchanged(to: &mut GraphRewriter, node: Node) -> Vec<String> {
    let outputs = node.outputs.clone();
    to.push(node);
    outputs
}

fn wider_type(node: &Node, parameter: &Parameter, fact: &Fact) -> Option<DType> {
    use DType::*;
    let it = |property: Properties| property.hold_for(node);
    let exact: &[DType] = match fact.dtype {
        _ if it(Properties::FIXES_TYPES) => &[],
        F16 | BF16 => return Some(F32).filter(|&wider| parameter.allows(wider)),
        dtype if dtype.is_integer() && it(Properties::COMPUTES_IN_FLOATS) => return Some(F64),
        Bool | I8 | U8 | I16 | U16 => &[I32, F32],
        I32 | U32 => &[I64, F64],
        _ => &[],
    };
    // An empty min or max reduction gives the type's limit, which a wider type would change.
    let is_positive = |size: &Dim| size.known() > Some(0);
    let is_filled = fact.shape.as_ref().is_some_and(|shape| shape.iter().all(is_positive));
    let may_give_extreme = it(Properties::REDUCES) && !it(Properties::FINDS_POSITIONS) && !is_filled;
    let selects = it(Properties::SELECTS) && (fact.dtype == Bool || !may_give_extreme);
    let is_exact = |wider: DType| selects || (it(Properties::WRAPS_AROUND) && wider.is_integer());
    exact.iter().copied().find(|&wider| parameter.allows(wider) && is_exact(wider))
}
