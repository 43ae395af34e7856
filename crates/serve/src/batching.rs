//! Joins requests into one run, where that is proved not to change any answer.

use itertools::Itertools;
use sardonyx_data::batch;
use sardonyx_graph::Model;
use sardonyx_passes::prove_rows_independent;
use sardonyx_session::{Session, SessionOptions};
use sardonyx_tensor::{DType, Result, Tensor};

pub(crate) type Inputs = Vec<(String, Tensor)>;

/// How the requests to a model are joined.
pub(crate) struct Batching {
    /// For each required input, whether its first axis counts rows. Any other must be equal in all requests of a batch.
    has_rows: Vec<bool>,
}

impl Batching {
    /// The error is the reason why requests must run one at a time.
    pub fn of(model: &Model, session: &Session, options: &SessionOptions) -> Result<Self, String> {
        let is_dynamic = |port: &&sardonyx_session::Port| {
            port.ty().0.shape().and_then(<[_]>::first).is_some_and(|axis| axis.fixed().is_none())
        };
        let batched = session.inputs().iter().filter(is_dynamic).map(|port| port.name()).collect_vec();
        if batched.is_empty() {
            return Err("no input has a dynamic first axis".into());
        } else if options.has_custom_operators() {
            return Err("it may have custom operators".into());
        }
        let outputs = session.outputs().iter().map(|port| port.name()).collect_vec();
        prove_rows_independent(model, &batched, &outputs).map_err(|why| why.reason.to_string())?;
        Ok(Self { has_rows: session.inputs().iter().map(|port| is_dynamic(&port)).collect() })
    }

    /// The rows of a request that may be joined with others. One that overrides a weight may not.
    pub fn rows(&self, inputs: &Inputs) -> Option<usize> {
        let sizes = inputs
            .iter()
            .zip(&self.has_rows)
            .filter(|(_, has_rows)| **has_rows)
            .map(|((_, tensor), _)| tensor.shape()[0]);
        { sizes }.all_equal_value().ok().filter(|&rows| rows > 0 && inputs.len() == self.has_rows.len())
    }

    /// Whether two requests, both of which have [`rows`](Self::rows), can share a run. Nothing is padded.
    pub fn can_join(&self, first: &Inputs, second: &Inputs) -> bool {
        itertools::izip!(first, second, &self.has_rows).all(|((_, a), (_, b), &has_rows)| match has_rows {
            true => batch::have_like_rows(a, b),
            false => {
                a.shape() == b.shape() && a.bytes() == b.bytes() && (a.dtype() != DType::String || a == b)
            }
        })
    }

    pub fn join(&self, requests: &[&Inputs]) -> Result<Inputs> {
        let join = |(index, &has_rows): (usize, &bool)| {
            let parts = requests
                .iter()
                .take(if has_rows { usize::MAX } else { 1 })
                .map(|inputs| inputs[index].1.clone());
            Ok((requests[0][index].0.clone(), batch::join(&parts.collect_vec())?))
        };
        self.has_rows.iter().enumerate().map(join).collect()
    }
}
