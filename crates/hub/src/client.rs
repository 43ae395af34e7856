//! The hub's requests: a revision's files, and the ETag and the bytes of one of those.

use std::io::Read;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sardonyx_tensor::{Error, err};
use serde::Deserialize;
use ureq::http::{Method, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::settings::Settings;

const MAX_REDIRECTS: usize = 10;

const LINKED_ETAG: &str = "x-linked-etag";

/// What is escaped in one segment of a path.
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const PATH: &AsciiSet = &SEGMENT.remove(b'/');

pub(crate) struct Client {
    agent: Agent,
    settings: Settings,
    repository: String,
}

pub(crate) struct Revision {
    pub commit: String,
    pub files: Vec<String>,
}

pub(crate) enum Failure {
    /// The hub has answered that there is no such thing, or none for this user.
    Refused(Error),
    Unreachable(Error),
}

impl Failure {
    pub fn into_error(self) -> Error {
        let (Self::Refused(error) | Self::Unreachable(error)) = self;
        error
    }
}

/// Whether a commit or an ETag is safe as a file's name.
pub(crate) fn is_hash(text: &str) -> bool {
    !text.is_empty()
        && text.len() < 200
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

impl Client {
    pub fn new(settings: Settings, repository: &str) -> Self {
        let (timeout, tls) =
            (Some(settings.timeout), TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        let config = Agent::config_builder().tls_config(tls).max_redirects(0).http_status_as_error(false);
        let config = config
            .user_agent(concat!("sardonyx/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(timeout)
            .timeout_connect(timeout);
        Self {
            agent: config.timeout_recv_response(timeout).build().into(),
            settings,
            repository: repository.into(),
        }
    }

    pub fn revision(&self, name: &str) -> Result<Revision, Failure> {
        #[derive(Deserialize)]
        struct Listing {
            sha: String,
            siblings: Vec<Sibling>,
        }
        #[derive(Deserialize)]
        struct Sibling {
            rfilename: String,
        }
        let response = self.request(
            Method::GET,
            &format!("/api/models/{}/revision/{}", self.repository, utf8_percent_encode(name, SEGMENT)),
        )?;
        let listing = response.into_body().with_config().limit(256 << 20).read_to_vec().ok();
        let listing = listing
            .and_then(|bytes| serde_json::from_slice::<Listing>(&bytes).ok())
            .filter(|listing| is_hash(&listing.sha));
        let listing = listing.ok_or_else(|| {
            Failure::Unreachable(err!(Io, "{} did not answer as the hub does", self.settings.endpoint))
        })?;
        Ok(Revision {
            commit: listing.sha,
            files: listing.siblings.into_iter().map(|file| file.rfilename).collect(),
        })
    }

    /// The name of a file's blob. The hub states it in the answer to a HEAD, for a large file along with a redirect.
    pub fn etag(&self, commit: &str, name: &str) -> Result<String, Failure> {
        let response = self.request(Method::HEAD, &self.path_of(commit, name))?;
        let etag = header(&response, LINKED_ETAG)
            .or(header(&response, "etag"))
            .map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
        etag.filter(|etag| is_hash(etag))
            .map(str::to_owned)
            .ok_or_else(|| Failure::Refused(err!(Io, "the hub gave it no valid ETag")))
    }

    /// A file's length and its bytes.
    pub fn file(&self, commit: &str, name: &str) -> Result<(Option<u64>, impl Read + use<>), Failure> {
        let body = self.request(Method::GET, &self.path_of(commit, name))?.into_body();
        Ok((body.content_length(), body.into_reader()))
    }

    fn path_of(&self, commit: &str, name: &str) -> String {
        format!("/{}/resolve/{commit}/{}", self.repository, utf8_percent_encode(name, PATH))
    }

    /// Follows redirects. A HEAD ends at one that has the ETag.
    fn request(&self, method: Method, path: &str) -> Result<Response<Body>, Failure> {
        let endpoint = &self.settings.endpoint;
        let origin = |url: &str| {
            url.parse::<Uri>().ok().and_then(|uri| Some(format!("{}://{}", uri.scheme()?, uri.authority()?)))
        };
        let (mut url, is_head) = (format!("{endpoint}{path}"), method == Method::HEAD);
        for _ in 0..MAX_REDIRECTS {
            // Large files lie on other hosts, which must not see the token.
            let token = self.settings.token.iter().filter(|_| origin(&url) == origin(endpoint));
            let request = if is_head { self.agent.head(&url) } else { self.agent.get(&url) };
            let request = token
                .fold(request, |request, token| request.header("authorization", format!("Bearer {token}")));
            let response = request.call().map_err(|error| {
                Failure::Unreachable(err!(Io, "cannot reach {}: {error}", origin(&url).unwrap_or_default()))
            })?;
            match header(&response, "location").filter(|_| response.status().is_redirection()) {
                Some(_) if is_head && header(&response, LINKED_ETAG).is_some() => return Ok(response),
                Some(path) if path.starts_with('/') => url = origin(&url).unwrap_or_default() + path,
                Some(next) if next.starts_with("https://") || endpoint.starts_with("http://") => {
                    url = next.into()
                }
                _ if response.status() == 200 => return Ok(response),
                _ => return Err(self.refusal(&response)),
            }
        }
        Err(Failure::Unreachable(err!(Io, "the hub redirects in a circle")))
    }

    fn refusal(&self, response: &Response<Body>) -> Failure {
        let log_in = if self.settings.token.is_some() {
            "check that your token may read it"
        } else {
            "set HF_TOKEN, or run `hf auth login`"
        };
        Failure::Refused(match (response.status().as_u16(), header(response, "x-error-code")) {
            (_, Some("RevisionNotFound")) => err!(Io, "the repository has no such revision"),
            (_, Some("EntryNotFound")) => err!(Io, "the repository has no such file"),
            (_, Some("GatedRepo")) => err!(Io, "the repository is gated")
                .with_hint(format!("accept its terms on its page, and {log_in}")),
            (401 | 403 | 404, _) => {
                err!(Io, "the hub answers {}: it does not exist, or is private", response.status())
                    .with_hint(format!("check the name; if it is private, {log_in}"))
            }
            _ => {
                return Failure::Unreachable(
                    err!(Io, "the hub answers {}", response.status()).with_hint("try again later"),
                );
            }
        })
    }
}
