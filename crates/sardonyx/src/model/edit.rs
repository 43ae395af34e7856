//! Small changes to a model.

use std::path::Path;

use sardonyx_data::{Contents, Reading};
use sardonyx_graph::{Initializer, ValueInfo};
use sardonyx_passes::edit;
use sardonyx_tensor::{Result, Tensor, err};

use crate::{Builder, Dim, Model, Overrides, Type, Var};

/// Each of these gives a new model that shares its weights with this one, and whose declared shapes are up to
/// date. It fails if that would have an error that this one lacks.
impl Model {
    /// With other elements for some weights, of any graph. A `Constant` node is named by its output.
    ///
    /// A weight keeps its element type, but may change its shape.
    pub fn with_weights(
        &self,
        weights: impl IntoIterator<Item = (impl Into<String>, Tensor)>,
    ) -> Result<Model> {
        let weights: Vec<_> = weights.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect();
        edit::with_weights(self.ir(), &weights).map(Self::new)
    }

    /// Like [`with_weights`](Self::with_weights), from a file of named tensors: `.npz`, `.safetensors` or JSON.
    pub fn with_weights_from(&self, path: impl AsRef<Path>) -> Result<Model> {
        let path = path.as_ref();
        let stored = self.ir().all_graphs().flat_map(|graph| &graph.initializers);
        let declare =
            |stored: &Initializer| ValueInfo::new(&stored.name, Type::unranked(stored.weight.dtype()).0);
        let inputs: Vec<_> = stored.map(declare).collect();
        let Contents::Named(values) = Reading { inputs: &inputs, ..Reading::default() }.file(path)? else {
            return Err(err!(Input, "{} has no names for its tensors", path.display())
                .with_hint("save them as .npz or .safetensors"));
        };
        let tensors = values.into_iter().map(|(name, value)| Ok((name, value.into_tensor()?)));
        self.with_weights(tensors.collect::<Result<Vec<_>>>()?)
    }

    /// With those of the overrides that apply to this model.
    pub fn with_overrides(&self, overrides: &Overrides) -> Result<Model> {
        overrides.apply(self).map(Self)
    }

    /// With new names for some inputs, outputs, weights or inner values. Each pair is an old name and a new one.
    pub fn rename(
        &self,
        names: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Model> {
        edit::rename(self.ir(), &names.into_iter().map(|(old, new)| (old.into(), new.into())).collect())
            .map(Self::new)
    }

    /// With these values of the main graph as outputs too, after those that it has.
    pub fn add_outputs(&self, names: &[&str]) -> Result<Model> {
        edit::add_outputs(self.ir(), names).map(Self::new)
    }

    /// Without these outputs, and without the nodes and weights that no other needs.
    pub fn drop_outputs(&self, names: &[&str]) -> Result<Model> {
        edit::drop_outputs(self.ir(), names).map(Self::new)
    }

    /// With fixed sizes for the inputs' axes of these names.
    pub fn with_dims(&self, sizes: impl IntoIterator<Item = (impl Into<String>, usize)>) -> Result<Model> {
        let sizes: Vec<_> = sizes.into_iter().map(|(name, size)| (name.into(), size)).collect();
        edit::with_dims(self.ir(), &sizes).map(Self::new)
    }

    /// With another size, fixed or not, for one axis of each of these inputs. -1 is the last axis.
    ///
    /// A `Reshape` whose target shape holds the old size is updated. It is an error if that cannot be done, or if
    /// another node works only at the old size.
    pub fn with_axis(&self, inputs: &[&str], axis: i64, size: impl Into<Dim>) -> Result<Model> {
        edit::with_axis(self.ir(), inputs, axis, &size.into().into_size()).map(Self::new)
    }

    /// With a declared type for a value. Nothing can be inferred after an unknown operator without one.
    pub fn with_type(&self, name: &str, ty: Type) -> Result<Model> {
        edit::with_type(self.ir(), name, &ty.0).map(Self::new)
    }

    /// With a model in the place of one node, of any graph or function.
    ///
    /// `node` is its name, or that of one of its outputs. The replacement takes the inputs that the node has,
    /// and gives the outputs that it has, in order.
    pub fn replace_node(&self, node: &str, replacement: &Model) -> Result<Model> {
        edit::replace_node(self.ir(), node, replacement.ir()).map(Self::new)
    }

    /// Like [`replace_node`](Self::replace_node), with a function that writes the outputs from the inputs.
    pub fn replace_node_with(
        &self,
        node: &str,
        write: impl FnOnce(&Builder, &[Var]) -> Result<Vec<Var>>,
    ) -> Result<Model> {
        let builder = Builder::new(self.ir().opset("").unwrap_or(11).clamp(7, 29))?;
        let mut inputs = Vec::new();
        for (index, ty) in edit::input_types(self.ir(), node)?.into_iter().enumerate() {
            let unknown = || {
                err!(Input, "the type of input {index} of {node:?} is not known")
                    .with_hint("declare it with `with_type`")
            };
            inputs.push(builder.input(&format!("input_{index}"), Type(ty.ok_or_else(unknown)?))?);
        }
        for (index, output) in write(&builder, &inputs)?.iter().enumerate() {
            builder.output(&format!("output_{index}"), output)?;
        }
        edit::replace_node(self.ir(), node, &builder.fragment()?).map(Self::new)
    }
}
