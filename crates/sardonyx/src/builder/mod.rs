/// Implements `From` for a newtype, with one line for each source type.
macro_rules! conversions {
    ($target:ty; $($type:ty: $value:ident => $inner:expr;)*) => {$(
        impl From<$type> for $target {
            fn from($value: $type) -> Self {
                Self($inner.into())
            }
        }
    )*};
}

mod node;
mod var;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use node::{AttributeValue, NodeBuilder};
use sardonyx_graph as ir;
use sardonyx_ir::Arg;
use sardonyx_passes as passes;
use sardonyx_tensor::{Result, Tensor, bail};
pub use var::{Operand, Var};

use crate::{Model, Type};

/// Writes a model from nothing, or adds to one. Each node is checked, and its shapes inferred, as it is added.
///
/// ```
/// use sardonyx::{Builder, DType, Tensor, Type};
///
/// let b = Builder::new(21)?;
/// let x = b.input("x", Type::tensor(DType::F32, ["batch".into(), 4.into()]))?;
/// let w = b.weight("w", Tensor::new(&[4, 2], vec![0.5f32; 8])?)?;
/// let scores = x.matmul(&w) * 2.0 + 1.0;
/// let y = b.op("Softmax").input(&scores).attribute("axis", -1).add()?;
/// assert_eq!(y.ty()?.to_string(), "float32[batch, 2]");
/// b.output("y", &y)?;
/// let model = b.build()?;
/// # assert_eq!(model.nodes().len(), 4);
/// # Ok::<(), sardonyx::Error>(())
/// ```
///
/// Clones are handles to the same builder. A step that fails changes nothing.
#[derive(Clone)]
pub struct Builder(Arc<Mutex<passes::Builder>>);

/// A branch or a body, for an [attribute](NodeBuilder::attribute) of a node of the builder that made it.
#[derive(Clone, Debug)]
pub struct Subgraph(ir::Graph);

impl Builder {
    /// Starts an empty model, in an opset from 7 to 29.
    pub fn new(opset: i64) -> Result<Self> {
        Ok(Self(Arc::new(passes::Builder::new(opset)?.into())))
    }

    /// Starts with all of a model, whose values [`value`](Self::value) finds.
    pub fn from_model(model: &Model) -> Result<Self> {
        Ok(Self(Arc::new(passes::Builder::extending(model.ir())?.into())))
    }

    fn lock(&self) -> MutexGuard<'_, passes::Builder> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn var(&self, name: impl Into<String>) -> Var {
        Var { builder: self.clone(), name: Ok(name.into()) }
    }

    fn vars(&self, names: Vec<String>) -> Vec<Var> {
        names.into_iter().map(|name| self.var(name)).collect()
    }

    fn name_of<'v>(&self, var: &'v Var) -> Result<&'v str> {
        if !Arc::ptr_eq(&self.0, &var.builder.0) {
            bail!(Input, "the value {:?} belongs to another builder", var.name()?);
        }
        var.name()
    }

    fn args(&self, operands: &[Operand]) -> Result<Vec<Arg>> {
        operands.iter().map(|operand| operand.to_arg(self)).collect()
    }

    /// The version of the default domain.
    pub fn opset(&self) -> i64 {
        self.lock().opset()
    }

    /// Adds an input.
    pub fn input(&self, name: &str, ty: Type) -> Result<Var> {
        self.lock().input(name, ty.0).map(|()| self.var(name))
    }

    /// Adds a weight. It is left out of the model if nothing uses it.
    pub fn weight(&self, name: &str, tensor: Tensor) -> Result<Var> {
        self.lock().weight(name, tensor).map(|()| self.var(name))
    }

    /// Adds a weight whose name does not matter.
    pub fn constant(&self, tensor: Tensor) -> Var {
        self.var(self.lock().constant(tensor))
    }

    /// The value of this name.
    pub fn value(&self, name: &str) -> Result<Var> {
        self.lock().fact(name).map(|_| self.var(name))
    }

    /// Starts a node. If the model's opset lacks the operator, the node is decomposed into older ones.
    pub fn op(&self, op_type: &str) -> NodeBuilder {
        NodeBuilder::new(self.clone(), op_type)
    }

    /// Lets nodes of another domain be added.
    pub fn import(&self, domain: &str, version: i64) -> Result<()> {
        self.lock().import(domain, version)
    }

    /// Says what type a value has, where that cannot be inferred.
    pub fn declare(&self, value: &Var, ty: Type) -> Result<()> {
        self.lock().declare(self.name_of(value)?, ty.0)
    }

    /// Adds a copy of a model, which takes these inputs in order, and gives its outputs.
    pub fn call(
        &self,
        model: &Model,
        inputs: impl IntoIterator<Item = impl Into<Operand>>,
    ) -> Result<Vec<Var>> {
        let inputs = self.args(&inputs.into_iter().map(Into::into).collect::<Vec<_>>())?;
        Ok(self.vars(self.lock().call(model.ir(), &inputs)?))
    }

    /// Makes a branch or a body, with inputs of these types. The nodes that `write` adds go into it.
    ///
    /// They may use the values around it. Its own cannot be used outside it.
    pub fn subgraph(
        &self,
        inputs: &[Type],
        write: impl FnOnce(&[Var]) -> Result<Vec<Var>>,
    ) -> Result<Subgraph> {
        let types: Vec<_> = inputs.iter().map(|ty| ty.0.clone()).collect();
        let inputs = self.vars(self.lock().open_subgraph(&types)?);
        let outputs = write(&inputs)
            .and_then(|vars| vars.iter().map(|var| self.name_of(var).map(String::from)).collect());
        self.lock().close_subgraph(outputs).map(Subgraph)
    }

    /// Makes a value an output of this name.
    pub fn output(&self, name: &str, value: &Var) -> Result<()> {
        self.lock().output(name, self.name_of(value)?)
    }

    /// The model so far, without the new nodes that no output needs. The builder can go on.
    pub fn build(&self) -> Result<Model> {
        self.lock().build().map(Model::new)
    }

    pub(crate) fn fragment(&self) -> Result<ir::Model> {
        self.lock().fragment()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
