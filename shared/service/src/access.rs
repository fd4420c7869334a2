use std::path::PathBuf;

use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use foldline_engine::{Error, Result, Secret};
use subtle::ConstantTimeEq;

/// The tokens of a service that answers HTTP.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Access")]
pub struct AccessSettings {
    /// The token that may do everything
    #[arg(long, env = "FOLDLINE_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    pub token: Option<Secret>,

    /// A file that holds the token
    #[arg(long, env = "FOLDLINE_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,

    /// A token that may only read
    #[arg(long, env = "FOLDLINE_READ_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    pub read_token: Option<Secret>,

    /// A file that holds the read token
    #[arg(long, env = "FOLDLINE_READ_TOKEN_FILE", value_name = "FILE")]
    pub read_token_file: Option<PathBuf>,
}

/// What a caller may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Queries only.
    Reader,
    /// Commands and operations too.
    Writer,
}

/// Tells callers by their token.
#[derive(Clone, Debug)]
pub struct Access {
    token: Secret,
    read_tokens: Vec<Secret>,
}

impl AccessSettings {
    /// Fails unless there is a token, so that no service is open by accident.
    pub fn access(&self) -> Result<Access> {
        let unset = || {
            Error::fatal("FOLDLINE_TOKEN is not set; give it a long random text, such as from `openssl rand -hex 24`")
        };
        let token = read(&self.token_file, &self.token)?.ok_or_else(unset)?;
        let access = Access { token, read_tokens: Vec::new() };
        access.with_reader("FOLDLINE_READ_TOKEN", &self.read_token_file, &self.read_token)
    }
}

/// An empty token is no token.
fn read(file: &Option<PathBuf>, value: &Option<Secret>) -> Result<Option<Secret>> {
    Ok(Secret::from_file_or(file.as_deref(), value.as_ref())?.filter(|token| !token.expose().is_empty()))
}

impl Access {
    /// Lets one more token read, if the setting of this name gives one. Guard only that token's routes with the result.
    pub fn with_reader(mut self, setting: &str, file: &Option<PathBuf>, value: &Option<Secret>) -> Result<Self> {
        let Some(reader) = read(file, value)? else { return Ok(self) };
        let is_same = |token: &Secret| token.expose() == reader.expose();
        if is_same(&self.token) {
            return Err(Error::fatal(format!("{setting} is the same as FOLDLINE_TOKEN, so it could write")));
        } else if self.read_tokens.iter().any(is_same) {
            return Err(Error::fatal(format!("{setting} is the same as FOLDLINE_READ_TOKEN, so it could read events")));
        }
        self.read_tokens.push(reader);
        Ok(self)
    }

    /// The role of a request's bearer token, or of the password of its basic authentication.
    pub fn role(&self, headers: &HeaderMap) -> Option<Role> {
        let (scheme, credentials) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let given = match scheme.to_ascii_lowercase().as_str() {
            "bearer" => credentials.trim().to_owned(),
            "basic" => {
                String::from_utf8(BASE64_STANDARD.decode(credentials.trim()).ok()?).ok()?.split_once(':')?.1.to_owned()
            }
            _ => return None,
        };
        let is = |token: &Secret| bool::from(token.expose().as_bytes().ct_eq(given.as_bytes()));
        is(&self.token).then_some(Role::Writer).or_else(|| self.read_tokens.iter().any(is).then_some(Role::Reader))
    }
}
