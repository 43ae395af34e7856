//! What nearly every pass needs.

pub use std::collections::{HashMap, HashSet};

pub use itertools::Itertools;
pub use sardonyx_graph::{
    Attribute, AttributeValue, AxisSize, Dim, Function, Graph, Initializer, Model, Node, OpsetImport, Type,
    TypeKind, UseDef, ValueInfo, Weight, canonical_domain,
};
pub use sardonyx_ir::{Fact, ToArg, Writer, op, resolve_axis, signed};
pub use sardonyx_ops::operator::{NodeReader, Properties, find_for, settings};
pub use sardonyx_tensor::{DType, Error, Result, Tensor, bail, ensure, err};

pub(crate) use crate::rewriter::{GraphRewriter, Pass, Trust};
pub(crate) use crate::wiring::Names;
