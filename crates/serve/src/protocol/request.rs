//! Reads an inference request, and checks it against the model.

use itertools::Itertools;
use sardonyx_data::quote_non_finite;
use sardonyx_graph::wording::{its, suggest};
use sardonyx_session::{Port, Session, names};
use sardonyx_tensor::{Result, Tensor, bail, check_rank, err};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{DATATYPES, data, datatype};

pub(crate) struct Request {
    /// In the order of the model's inputs.
    pub inputs: Vec<(String, Tensor)>,
    pub wishes: Wishes,
}

/// What a request asks of its response.
pub(crate) struct Wishes {
    pub id: Option<String>,
    /// The outputs' names, and whether each is to be binary.
    pub outputs: Vec<(String, bool)>,
}

#[derive(Deserialize)]
struct Message<'a> {
    id: Option<String>,
    parameters: Option<Parameters>,
    #[serde(borrow)]
    inputs: Vec<Input<'a>>,
    outputs: Option<Vec<Output>>,
}

#[derive(Deserialize)]
struct Input<'a> {
    name: String,
    shape: Vec<usize>,
    datatype: String,
    parameters: Option<Parameters>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Output {
    name: String,
    parameters: Option<Parameters>,
}

/// The protocol allows any others, which are ignored.
#[derive(Clone, Copy, Default, Deserialize)]
struct Parameters {
    binary_data_size: Option<usize>,
    binary_data: Option<bool>,
    binary_data_output: Option<bool>,
    classification: Option<u64>,
    shared_memory_region: Option<IgnoredAny>,
    sequence_id: Option<IgnoredAny>,
}

/// Refuses Triton's other extensions, since ignoring one would change what the answer means.
fn supported(parameters: Option<Parameters>) -> Result<Parameters> {
    let parameters = parameters.unwrap_or_default();
    let asked = [
        ("classification", parameters.classification.is_some_and(|count| count > 0)),
        ("shared_memory_region", parameters.shared_memory_region.is_some()),
        ("sequence_id", parameters.sequence_id.is_some()),
    ];
    asked
        .iter()
        .find(|entry| entry.1)
        .map_or(Ok(parameters), |(name, _)| Err(err!(Unsupported, "the parameter {name:?} is not supported")))
}

impl Request {
    /// `json_len` is the length of the JSON, if binary data may follow it.
    pub fn parse(body: &[u8], json_len: Option<usize>, session: &Session) -> Result<Self> {
        let Some((json, mut binary)) = body.split_at_checked(json_len.unwrap_or(body.len())) else {
            bail!(Input, "Inference-Header-Content-Length is more than the body's {} bytes", body.len())
        };
        let invalid = |why: &dyn std::error::Error| {
            let error = err!(Format, "the body is not an inference request: {why}");
            let is_binary =
                json_len.is_none() && json.windows(16).take(1 << 16).any(|part| part == b"binary_data_size");
            if is_binary {
                error.with_hint("binary data needs the header Inference-Header-Content-Length")
            } else {
                error
            }
        };
        let json = quote_non_finite(
            str::from_utf8(json).map_err(|error| invalid(&error))?.trim_start_matches('\u{feff}'),
        );
        let message: Message = serde_json::from_str(&json).map_err(|error| invalid(&error))?;
        let is_binary = supported(message.parameters)?.binary_data_output.unwrap_or(false);
        let mut inputs = Vec::new();
        for input in message.inputs {
            let mut ports = session.inputs().iter().chain(session.optional_inputs());
            let unknown = || names::unknown_input(&input.name, session.inputs(), session.optional_inputs());
            let (position, port) =
                ports.find_position(|port| port.name() == input.name).ok_or_else(unknown)?;
            let tensor = input
                .tensor(port, &mut binary)
                .map_err(|error| error.at(format_args!("input {:?}", input.name)))?;
            inputs.push((position, (input.name, tensor)));
        }
        if !binary.is_empty() {
            bail!(Input, "{} bytes of binary data belong to no input", binary.len());
        }
        let inputs = inputs.into_iter().sorted_by_key(|input| input.0).map(|input| input.1).collect_vec();
        session.check_inputs(inputs.iter().map(|(name, tensor)| (name, tensor)))?;
        let outputs = match message.outputs.filter(|outputs| !outputs.is_empty()) {
            Some(outputs) => {
                outputs.into_iter().map(|output| output.wish(session.outputs(), is_binary)).try_collect()?
            }
            None => session
                .outputs()
                .iter()
                .map(|port| (port.name().to_owned(), is_binary))
                .unique()
                .collect_vec(),
        };
        if let Some(name) = outputs.iter().map(|output| &output.0).duplicates().next() {
            bail!(Input, "output {name:?} is asked for twice");
        }
        Ok(Self { inputs, wishes: Wishes { id: message.id, outputs } })
    }
}

impl Input<'_> {
    /// Takes its share from the front of the binary data.
    fn tensor(&self, port: &Port, binary: &mut &[u8]) -> Result<Tensor> {
        let dtype = DATATYPES.iter().find(|entry| entry.0 == self.datatype).map(|entry| entry.1);
        let Some(dtype) = dtype.filter(|&dtype| port.dtype() == Some(dtype)) else {
            let wanted = port.dtype().and_then(datatype).unwrap_or("another");
            bail!(Input, "its datatype is {:?}, but the model takes {wanted}", self.datatype)
        };
        check_rank(self.shape.len())?;
        match (self.data, supported(self.parameters)?.binary_data_size) {
            (Some(json), None) => data::from_json(json.get(), dtype, &self.shape),
            (None, Some(len)) => {
                let left = binary.len();
                let own = binary
                    .split_off(..len)
                    .ok_or_else(|| err!(Input, "its binary_data_size is {len}, but {left} bytes are left"))?;
                data::from_binary(own, dtype, &self.shape)
            }
            _ => bail!(Input, "it needs either \"data\" or the parameter binary_data_size"),
        }
    }
}

impl Output {
    fn wish(self, ports: &[Port], is_binary: bool) -> Result<(String, bool)> {
        if ports.iter().all(|port| port.name() != self.name) {
            let error = err!(Input, "the model has no output named {:?}", self.name)
                .with_detail(its("outputs", ports));
            return Err(suggest(error, &self.name, ports.iter().map(Port::name)));
        }
        Ok((self.name, supported(self.parameters)?.binary_data.unwrap_or(is_binary)))
    }
}
