//! Reads an inference request, and checks it against the model.

use itertools::Itertools;
use sardonyx_data::quote_non_finite;
use sardonyx_graph::wording::{its, suggest};
use sardonyx_session::{Port, Session, names};
use sardonyx_tensor::{Result, Tensor, bail, err};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{DATATYPES, data, datatype};

/// The most bytes of JSON for a shape, and for the list of outputs. Either takes several times as much once it is read.
const LONGEST_SHAPE: usize = 1 << 10;
const LONGEST_OUTPUTS: usize = 1 << 20;

/// The most that the other axes of an empty tensor may come to. They cost the client nothing, and can size the outputs.
const LARGEST_EMPTY: usize = 1 << 20;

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
#[serde(expecting = "an object with \"inputs\"")]
struct Message<'a> {
    id: Option<String>,
    parameters: Option<Parameters>,
    #[serde(borrow)]
    inputs: Vec<Input<'a>>,
    #[serde(borrow)]
    outputs: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a name, a shape, a datatype and data")]
struct Input<'a> {
    name: String,
    #[serde(borrow)]
    shape: &'a RawValue,
    datatype: String,
    parameters: Option<Parameters>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a name")]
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
    sequence_start: Option<bool>,
}

/// Refuses Triton's other extensions, since ignoring one would change what the answer means.
fn supported(parameters: Option<Parameters>) -> Result<Parameters> {
    let parameters = parameters.unwrap_or_default();
    let asked = [
        ("classification", parameters.classification.is_some_and(|count| count > 0)),
        ("shared_memory_region", parameters.shared_memory_region.is_some()),
        ("sequence_start", parameters.sequence_start == Some(true)),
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
        if json_len == Some(0) {
            bail!(
                Unsupported,
                "raw binary requests are not supported; put the request's JSON in front of the data"
            );
        }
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
        if message.outputs.is_some_and(|outputs| outputs.get().len() > LONGEST_OUTPUTS) {
            bail!(Input, "the list of outputs has more than {LONGEST_OUTPUTS} bytes");
        }
        let asked =
            message.outputs.map(|outputs| serde_json::from_str::<Vec<Output>>(outputs.get())).transpose();
        let outputs = match asked
            .map_err(|error| err!(Format, "its outputs are not valid: {error}"))?
            .filter(|outputs| !outputs.is_empty())
        {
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
    fn shape(&self) -> Result<Vec<usize>> {
        let text = Some(self.shape.get())
            .filter(|text| text.len() <= LONGEST_SHAPE)
            .ok_or_else(|| err!(Input, "its shape has too many axes"))?;
        let shape: Vec<usize> = serde_json::from_str(text)
            .map_err(|_| err!(Input, "its shape is {text}, but must list whole numbers from 0 up"))?;
        if shape.contains(&0)
            && shape.iter().fold(1usize, |len, &size| len.saturating_mul(size.max(1))) > LARGEST_EMPTY
        {
            bail!(Input, "its shape {shape:?} is too large for a tensor without elements");
        }
        Ok(shape)
    }

    /// Takes its share from the front of the binary data.
    fn tensor(&self, port: &Port, binary: &mut &[u8]) -> Result<Tensor> {
        let dtype = DATATYPES.iter().find(|entry| entry.0 == self.datatype).map(|entry| entry.1);
        let Some(dtype) = dtype.filter(|&dtype| port.dtype() == Some(dtype)) else {
            let wanted = port.dtype().and_then(datatype).unwrap_or("another");
            bail!(Input, "its datatype is {:?}, but the model takes {wanted}", self.datatype)
        };
        let shape = self.shape()?;
        match (self.data, supported(self.parameters)?.binary_data_size) {
            (Some(json), None) => data::from_json(json.get(), dtype, &shape),
            (None, Some(len)) => {
                let left = binary.len();
                let own = binary
                    .split_off(..len)
                    .ok_or_else(|| err!(Input, "its binary_data_size is {len}, but {left} bytes are left"))?;
                data::from_binary(own, dtype, &shape)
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
