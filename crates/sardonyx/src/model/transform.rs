//! Checking a model, and the passes that derive one model from another.

use sardonyx_graph::wording::counted;
use sardonyx_passes::{self as passes, Problem};
use sardonyx_tensor::{Error, Result, err};

use crate::Model;

/// Each of these methods gives a model that shares its weights with this one and has no error that this one lacks, or
/// else it fails.
impl Model {
    /// Everything that is wrong with the model: the errors, and then the warnings.
    pub fn problems(&self) -> Vec<Problem> {
        passes::check(self.ir())
    }

    /// Fails, with a line for each of the [`problems`](Self::problems), if one of them is an error.
    pub fn check(&self) -> Result<()> {
        let problems = self.problems();
        let errors = problems.iter().filter(|problem| problem.is_error()).count();
        if errors == 0 {
            return Ok(());
        }
        let line = |problem: &Problem| {
            format!("{}: {problem}", if problem.is_error() { "error" } else { "warning" })
        };
        Err(problems
            .iter()
            .map(line)
            .fold(err!(Invalid, "the model has {}", counted(errors, "error")), Error::with_detail))
    }

    /// The model in another opset of the default domain, from 7 to 29, with the IR version that goes with it.
    ///
    /// An operator that the opset lacks is decomposed into older ones. The error lists each node for which that cannot
    /// be done, and names the lowest opset that would work.
    pub fn convert(&self, opset: i64) -> Result<Model> {
        passes::convert(self.ir(), opset).map(Self::new)
    }

    /// The model with constants folded, and without the nodes and weights that it does not need.
    ///
    /// To fix named axes first, which lets more be folded, use [`with_dims`](Self::with_dims).
    pub fn simplify(&self) -> Result<Model> {
        passes::simplify(self.ir()).map(Self::new)
    }

    /// The model with the type and shape of each value written into it, as far as those can be known.
    ///
    /// A size that follows from named ones is named after its formula, such as `new + seen`.
    pub fn infer_shapes(&self) -> Result<Model> {
        passes::infer_shapes(self.ir()).map(Self::new)
    }

    /// A model with the same inputs that gives the value `of`, and then the gradient of its sum with respect to each of
    /// `wrt`.
    ///
    /// `wrt` names inputs, weights or inner values, and the gradient for `x` is named `x_grad`. The result has standard
    /// operators of opset 21 or later, and can be differentiated again. It is an error if a node on the way has no
    /// gradient, or if `of` is not differentiable with respect to one of `wrt`.
    pub fn grad(&self, of: &str, wrt: &[&str]) -> Result<Model> {
        passes::grad(self.ir(), of, wrt).map(Self::new)
    }

    /// The part of the model that computes `outputs` from `inputs`, which name any values of the main graph.
    ///
    /// Those of the model's own inputs that are still needed come after `inputs`. No `outputs` stands for the
    /// model's own.
    pub fn extract(&self, inputs: &[&str], outputs: &[&str]) -> Result<Model> {
        passes::extract(self.ir(), inputs, outputs).map(Self::new)
    }
}
