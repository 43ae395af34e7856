//! Receives a request's body, within the limits on its size, on all bodies in hand, and on a client's silence.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body as _, Incoming};
use tokio::time::timeout;

use crate::refusal::Refusal;

/// How long a client may be silent within a request or between two, or leave its answer unread.
pub(crate) const PATIENCE: Duration = Duration::from_secs(75);

/// How long the rest of a refused body is read. Closing at once would reset the connection before the client has its answer.
const LINGER: Duration = Duration::from_secs(5);

/// How many bodies of the largest size may be held at once.
const LARGEST_BODIES: usize = 4;

/// The bytes that all bodies together may have at the least, however small the limit on one.
const LEAST_TOTAL: usize = 64 << 20;

pub(crate) struct Budget {
    max_body: usize,
    held: Arc<AtomicUsize>,
}

/// Bytes of the budget, which go back when it is dropped.
pub(crate) struct Claim {
    max_body: usize,
    held: Arc<AtomicUsize>,
    own: usize,
}

struct Held {
    answer: Vec<u8>,
    _claim: Claim,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.answer
    }
}

impl Budget {
    pub fn new(max_body: usize) -> Self {
        Self { max_body, held: Arc::default() }
    }

    /// Bytes are claimed as they come, so a client cannot hold the budget by announcing a length.
    pub async fn receive(&self, body: &mut Incoming) -> Result<(Vec<u8>, Claim), Refusal> {
        let (mut bytes, mut claim) =
            (Vec::new(), Claim { max_body: self.max_body, held: self.held.clone(), own: 0 });
        claim.check_len(body.size_hint().lower().try_into().unwrap_or(usize::MAX))?;
        let silent = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the rest of the body did not come");
        while !body.is_end_stream()
            && let Some(frame) = timeout(PATIENCE, body.frame()).await.map_err(silent)?
        {
            let frame = frame.map_err(|error| {
                Refusal::new(StatusCode::BAD_REQUEST, format!("the body broke off: {error}"))
            })?;
            if let Some(data) = frame.data_ref() {
                claim.grow_to(bytes.len() + data.len())?;
                bytes.extend_from_slice(data);
            }
        }
        Ok((bytes, claim))
    }
}

impl Claim {
    fn check_len(&self, len: usize) -> Result<(), Refusal> {
        let too_large = || {
            format!(
                "the body has more than {} bytes; send fewer rows, or raise the server's --max-body",
                self.max_body
            )
        };
        if len > self.max_body {
            Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, too_large()))
        } else {
            Ok(())
        }
    }

    fn grow_to(&mut self, len: usize) -> Result<(), Refusal> {
        self.check_len(len)?;
        let more = len.saturating_sub(self.own);
        self.own += more;
        self.check_total(self.held.fetch_add(more, Relaxed) + more)
    }

    fn check_total(&self, total: usize) -> Result<(), Refusal> {
        let is_over = total > self.max_body.saturating_mul(LARGEST_BODIES).max(LEAST_TOTAL);
        if is_over {
            Err(Refusal::busy("it holds as many bytes of requests and answers as it may"))
        } else {
            Ok(())
        }
    }

    /// Claims an answer's bytes in place of the request's, until they are sent. One answer may be of any size.
    pub fn hold(mut self, answer: Vec<u8>) -> Result<Bytes, Refusal> {
        let others = self.held.fetch_add(answer.len(), Relaxed) - self.own;
        self.held.fetch_sub(std::mem::replace(&mut self.own, answer.len()), Relaxed);
        self.check_total(others).map(|()| Bytes::from_owner(Held { answer, _claim: self }))
    }

    /// Undoes a `Content-Encoding`. The limits hold for the result too.
    pub fn decompress(&mut self, bytes: Vec<u8>, encoding: Option<&str>) -> Result<Vec<u8>, Refusal> {
        const STEP: u64 = 1 << 20;
        let mut decoder: Box<dyn Read> = match encoding.map(str::to_ascii_lowercase).as_deref() {
            None | Some("identity") => return Ok(bytes),
            Some("gzip" | "x-gzip") => Box::new(MultiGzDecoder::new(&bytes[..])),
            Some("deflate") => Box::new(ZlibDecoder::new(&bytes[..])),
            Some(other) => {
                return Err(Refusal::new(
                    StatusCode::UNSUPPORTED_MEDIA_TYPE,
                    format!("the Content-Encoding {other:?} is not gzip or deflate"),
                ));
            }
        };
        let (mut plain, damaged) = (Vec::new(), |error| {
            Refusal::new(StatusCode::BAD_REQUEST, format!("the body cannot be decompressed: {error}"))
        });
        while decoder.by_ref().take(STEP).read_to_end(&mut plain).map_err(damaged)? > 0 {
            self.grow_to(plain.len())?;
        }
        Ok(plain)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.held.fetch_sub(self.own, Relaxed);
    }
}

/// Reads and drops what a client is still sending, for a short while.
pub(crate) fn discard(mut body: Incoming) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}
