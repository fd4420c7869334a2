//! What the server's refusals mean to the engine.

use std::fmt;

use elasticsearch::http::StatusCode;
use foldline_engine::{Class, Error};
use serde::Deserialize;

/// A reason may quote a whole value.
const SHOWN_CHARACTERS: usize = 400;

/// The server's "no" to a request, or to one item of it.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub status: u16,
    pub cause: Cause,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Cause {
    #[serde(rename = "type")]
    pub kind: String,
    reason: Option<String>,
    caused_by: Option<Box<Cause>>,
    root_cause: Vec<Cause>,
}

impl Refusal {
    pub fn of_request(status: StatusCode, body: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Body {
            error: Cause,
        }
        // A proxy's page, and the server's own 413, carry no cause.
        let bare = || Cause { reason: status.canonical_reason().map(Into::into), ..Cause::default() };
        let cause = serde_json::from_slice(body).map_or_else(|_| bare(), |body: Body| body.error);
        Self { status: status.as_u16(), cause }
    }

    pub fn class(&self) -> Class {
        let reason = self.cause.reason.as_deref().unwrap_or_default();
        match (self.status, self.cause.kind.as_str()) {
            (_, "index_not_found_exception") => Class::Conflict,
            // Block 8 is the fence. The others, such as a full disk's, pass.
            (_, "cluster_block_exception") if reason.contains("FORBIDDEN/8/") => Class::Conflict,
            (401, _) | (403, "security_exception") => Class::Fatal,
            (413, _) => Class::Poison,
            // Not every 400 blames the content: a closed index gets one too.
            (
                400,
                "action_request_validation_exception"
                | "document_parsing_exception"
                | "illegal_argument_exception"
                | "invalid_index_name_exception"
                | "mapper_parsing_exception"
                | "parse_exception"
                | "parsing_exception"
                | "search_phase_execution_exception"
                | "settings_exception"
                | "x_content_parse_exception",
            ) => Class::Poison,
            _ => Class::Transient,
        }
    }
}

/// For a request that carries no view: if the server will never take it, no stream is to blame.
pub(crate) fn blame_the_setup(error: Error) -> Error {
    if error.class == Class::Poison { Error::fatal(error) } else { error }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = self.cause.root_cause.first().unwrap_or(&self.cause);
        let causes = std::iter::successors(Some(first), |cause| cause.caused_by.as_deref());
        let reasons = causes.filter_map(|cause| cause.reason.as_deref()).collect::<Vec<_>>().join(": ");
        let shown: String = reasons.replace(char::is_control, " ").chars().take(SHOWN_CHARACTERS).collect();
        write!(out, "{}: {shown}", format!("{} {}", self.status, first.kind).trim_end())?;
        if self.class() == Class::Fatal {
            write!(
                out,
                "; check ELASTICSEARCH_USERNAME and its password, or ELASTICSEARCH_API_KEY, and their privileges"
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_overload_or_block_is_never_poison() {
        for (status, kind, reason) in [
            (429, "es_rejected_execution_exception", "rejected execution"),
            (429, "circuit_breaking_exception", "[parent] Data too large"),
            (429, "cluster_block_exception", "blocked by: [TOO_MANY_REQUESTS/12/disk usage exceeded flood-stage]"),
            (403, "cluster_block_exception", "blocked by: [FORBIDDEN/5/index read-only (api)]"),
            (503, "unavailable_shards_exception", "primary shard is not active"),
            (503, "search_phase_execution_exception", "all shards failed"),
            (400, "index_closed_exception", "closed"),
            (400, "", "a proxy's page"),
        ] {
            let cause = Cause { kind: kind.into(), reason: Some(reason.into()), ..Cause::default() };
            assert_eq!(Refusal { status, cause }.class(), Class::Transient, "{kind}: {reason}");
        }
    }
}
