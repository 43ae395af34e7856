//! From a request's path to its answer.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_ENCODING, CONTENT_TYPE, EXPECT, HeaderValue, RETRY_AFTER};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use sardonyx_tensor::{Value, err};
use serde_json::json;

use crate::body::{Budget, discard};
use crate::metrics;
use crate::model::Served;
use crate::protocol::request::Request;
use crate::protocol::{JSON_LENGTH, VERSION, metadata, response};
use crate::refusal::Refusal;

type Response = hyper::Response<Full<Bytes>>;

/// From so many bytes on, a message is read or written on another thread, so that it delays no other connection.
const LARGE: usize = 64 << 10;

pub(crate) struct Routes {
    pub models: Vec<Arc<Served>>,
    pub budget: Budget,
}

fn reply(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn reply_json(json: impl ToString) -> Response {
    reply("application/json", json.to_string())
}

async fn aside_if<T: Send + 'static>(
    is_large: bool,
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    if is_large {
        tokio::task::spawn_blocking(work).await.map_err(|error| err!(Io, "{error}"))?
    } else {
        work()
    }
}

impl Routes {
    pub async fn respond(&self, request: hyper::Request<Incoming>) -> Response {
        let (head, mut body) = request.into_parts();
        let outcome = self.route(&head, &mut body).await;
        // A client that waits for leave to send its body has sent none.
        if !head.headers.contains_key(EXPECT) {
            discard(body);
        }
        outcome.unwrap_or_else(|Refusal { status, message }| {
            let mut response = reply_json(json!({ "error": message }));
            *response.status_mut() = status;
            let advice = match status {
                StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
                StatusCode::METHOD_NOT_ALLOWED => Some((
                    ALLOW,
                    if head.uri.path().trim_end_matches('/').ends_with("/infer") {
                        "POST"
                    } else {
                        "GET, HEAD"
                    },
                )),
                _ => None,
            };
            response
                .headers_mut()
                .extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
            response
        })
    }

    async fn route(&self, head: &Parts, body: &mut Incoming) -> Result<Response, Refusal> {
        let only = |method: Method| match head.method == method
            || (&head.method, &method) == (&Method::HEAD, &Method::GET)
        {
            true => Ok(()),
            false => Err(Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                format!("{} takes {method}, not {}", head.uri.path(), head.method),
            )),
        };
        let unknown = || {
            Refusal::new(
                StatusCode::NOT_FOUND,
                format!(
                    "{} is no path of this server; a model answers at /v2/models/NAME/infer",
                    head.uri.path()
                ),
            )
        };
        let answer = match head.uri.path().split('/').filter(|part| !part.is_empty()).collect_vec()[..] {
            ["metrics"] => reply(metrics::CONTENT_TYPE, metrics::render(&self.models).unwrap_or_default()),
            ["v2"] => reply_json(metadata::server()),
            ["v2", "health", "live"] => reply_json(json!({ "live": true })),
            ["v2", "health", "ready"] => reply_json(json!({ "live": true, "ready": true })),
            ["v2", "models"] => {
                reply_json(json!({ "models": self.models.iter().map(|model| &model.name).collect_vec() }))
            }
            ["v2", "models", name, ref rest @ ..] => match self.model(name, rest)? {
                (model, []) => reply_json(&model.metadata),
                (model, ["ready"]) => reply_json(json!({ "name": model.name, "ready": true })),
                (model, ["infer"]) => {
                    only(Method::POST)?;
                    let in_flight = model.metrics.begin_request();
                    let outcome = self.infer(model, head, body).await;
                    in_flight.end(outcome.as_ref().map_or_else(|refusal| refusal.status, Response::status));
                    return outcome;
                }
                _ => return Err(unknown()),
            },
            _ => return Err(unknown()),
        };
        only(Method::GET).map(|()| answer)
    }

    /// The model, and the rest of the path after any version.
    fn model<'p>(&self, name: &str, rest: &'p [&'p str]) -> Result<(&Arc<Served>, &'p [&'p str]), Refusal> {
        let (name, not_found) = (percent_decode_str(name).decode_utf8_lossy(), |message: String| {
            Refusal::new(StatusCode::NOT_FOUND, message)
        });
        let names = || self.models.iter().map(|model| format!("{:?}", model.name)).join(", ");
        let model = self.models.iter().find(|model| model.name == name);
        let model = model.ok_or_else(|| {
            not_found(format!("there is no model named {name:?}; the server has {}", names()))
        })?;
        match rest {
            ["versions", VERSION, rest @ ..] => Ok((model, rest)),
            ["versions", other, ..] => {
                Err(not_found(format!("model {name:?} has no version {other:?}, but only {VERSION:?}")))
            }
            _ => Ok((model, rest)),
        }
    }

    async fn infer(
        &self,
        model: &Arc<Served>,
        head: &Parts,
        body: &mut Incoming,
    ) -> Result<Response, Refusal> {
        let header = |name: &str| {
            head.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        let json_len = header(JSON_LENGTH).map(|len| {
            len.parse()
                .map_err(|_| err!(Input, "Inference-Header-Content-Length is {len:?}, which is no length"))
        });
        let (json_len, encoding) = (json_len.transpose()?, header(CONTENT_ENCODING.as_str()));
        let ((bytes, mut claim), own) = (self.budget.receive(body).await?, model.clone());
        let (Request { inputs, wishes }, claim) =
            aside_if(bytes.len() > LARGE || encoding.is_some(), move || {
                let bytes = claim.decompress(bytes, encoding.as_deref())?;
                Ok((Request::parse(&bytes, json_len, &own.session)?, claim))
            })
            .await?;
        let (values, own) = (
            model.infer(inputs, wishes.outputs.iter().map(|(name, _)| name.clone()).collect()).await?,
            model.clone(),
        );
        let len = |value: &Value| {
            value.as_tensor().map_or(LARGE / 16, |tensor| tensor.len().saturating_mul(size_of::<f32>()))
        };
        let is_large = values.iter().map(len).sum::<usize>() > LARGE;
        let answer = aside_if(is_large, move || Ok(response::encode(&own.name, &wishes, &values)?)).await?;
        let mut response = reply(
            if answer.json_len.is_some() { "application/octet-stream" } else { "application/json" },
            claim.hold(answer.body)?,
        );
        answer
            .json_len
            .into_iter()
            .for_each(|len| _ = response.headers_mut().insert(JSON_LENGTH, len.into()));
        Ok(response)
    }
}
