//! Which operators there are, and which a model needs.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use sardonyx_graph::{canonical_domain, domain_name};
use sardonyx_ops::import::{self, Need};
use sardonyx_ops::schema;
use serde::{Serialize, Serializer};

use crate::{ModelData, SessionOptions};

/// An operator that is built in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Operator {
    /// The domain is empty for the standard operators, which JSON has as `ai.onnx`.
    #[serde(serialize_with = "serialize_domain")]
    pub domain: String,
    /// Such as `Conv`.
    pub name: String,
    /// The opsets in which it appeared or changed, from the oldest. It runs at every opset from the first on.
    pub versions: Vec<i64>,
}

/// An operator that a model needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OperatorUse {
    /// The domain is empty for the standard operators, which JSON has as `ai.onnx`.
    #[serde(serialize_with = "serialize_domain")]
    pub domain: String,
    /// Such as `Conv`.
    pub name: String,
    /// The version of its domain, if the model imports that.
    pub opset: Option<i64>,
    /// Where its code comes from.
    pub support: Support,
    /// How many nodes use it. One in a function counts once, however often that is called.
    pub count: usize,
    /// The name of the first of them, which may be empty.
    pub first_node: String,
}

/// Where an operator's code comes from. It prints as `built-in`, `function`, `custom` or `missing`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Support {
    /// It is one of [`ops()`].
    BuiltIn,
    /// The model defines it out of other operators.
    Function,
    /// It is a [`CustomOperator`](crate::CustomOperator).
    Custom,
    /// There is none, or none at the model's opset.
    Missing,
}

/// Every operator that is built in, in order of domain and name.
pub fn ops() -> Vec<Operator> {
    let operator = |versions: &[schema::Schema]| Operator {
        domain: versions[0].domain.into(),
        name: versions[0].name.into(),
        versions: versions.iter().map(|version| version.since).collect(),
    };
    let gradient = schema::find(GRADIENT.0, GRADIENT.1, 1).filter(|_| HAS_GRADIENT).map(std::slice::from_ref);
    let all =
        import::built_in().chain(gradient).sorted_by_key(|versions| (versions[0].domain, versions[0].name));
    all.map(operator).collect()
}

const GRADIENT: (&str, &str) = ("ai.onnx.preview.training", "Gradient");

/// A session replaces each Gradient node by standard ones, which takes the `grad` pass.
const HAS_GRADIENT: bool = cfg!(feature = "tools");

/// The operators that a model needs, given the custom operators of these options.
pub fn operator_uses(model: &ModelData, options: &SessionOptions) -> Vec<OperatorUse> {
    import::needs(model.ir(), &options.engine.custom.0).into_iter().map(OperatorUse::new).collect()
}

impl OperatorUse {
    fn new(Need { domain, name, opset, support, count, first }: Need) -> Self {
        let exists = || opset.is_some_and(|opset| schema::find(domain, name, opset).is_some());
        let support = match support {
            import::Support::BuiltIn if exists() => Support::BuiltIn,
            import::Support::Function => Support::Function,
            import::Support::Custom => Support::Custom,
            _ if HAS_GRADIENT && (domain, name) == GRADIENT && exists() => Support::BuiltIn,
            _ => Support::Missing,
        };
        let first_node = first.name.clone();
        Self { domain: domain.into(), name: name.into(), opset, support, count, first_node }
    }
}

/// A warning for each domain whose built-in operators the model uses at an opset that is newer than ours.
pub(crate) fn opset_warnings(model: &ModelData, options: &SessionOptions) -> Vec<String> {
    let ir = model.ir();
    let imports = ir.opsets.iter().chain(ir.functions.iter().flat_map(|function| &function.opsets));
    let mut newer = BTreeMap::new();
    for import in imports {
        let domain = canonical_domain(&import.domain);
        if let Some(known) = schema::newest_opset(domain).filter(|&known| known < import.version) {
            let (opset, _) = newer.entry(domain).or_insert((import.version, known));
            *opset = import.version.max(*opset);
        }
    }
    if newer.is_empty() {
        return Vec::new();
    }
    let used = operator_uses(model, options);
    newer.retain(|domain, _| {
        used.iter().any(|used| used.domain == *domain && used.support == Support::BuiltIn)
    });
    let warning = |(domain, (opset, known)): (&str, _)| {
        format!(
            "the model has opset {opset} of {}, but this release of sardonyx knows only those up to {known}; \
             its operators run as they are defined there, so check the results or update sardonyx",
            domain_name(domain)
        )
    };
    newer.into_iter().map(warning).collect()
}

fn serialize_domain<S: Serializer>(domain: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(domain_name(domain))
}

impl fmt::Display for Support {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::BuiltIn => "built-in",
            Self::Function => "function",
            Self::Custom => "custom",
            Self::Missing => "missing",
        })
    }
}
