//! What the server's errors mean to the engine.

use foldline_engine::{Class, Error};
use redis::{ErrorKind, RedisError};

use crate::Client;

/// The only poison is a key of someone else's: the server takes any bytes, and a view is checked before it is sent.
pub(crate) fn sort(server: &Client, error: &RedisError) -> Error {
    if error.code() == Some("FOREIGN") {
        let key = error.detail().unwrap_or_default();
        return Error::poison(format!(
            "{server} has a key {key} that Foldline did not write; rename or delete it, and run `foldline parked retry`"
        ));
    }
    let says = |texts: [&str; 2]| texts.iter().any(|text| error.to_string().contains(text));
    let (class, remedy) = match error.code() {
        // The write script's own code.
        Some("LOST") => (Class::Conflict, ""),
        Some("NOAUTH" | "WRONGPASS") => (Class::Fatal, "; check the password in REDIS_URL or REDIS_PASSWORD_FILE"),
        Some("NOPERM") => (Class::Fatal, "; grant that to the user in REDIS_URL"),
        // A denial inside a script, and a refused choice of database, have no code of their own.
        Some("ERR") if says(["ACL failure in script", "user executing the script"]) => {
            (Class::Fatal, "; grant that to the user in REDIS_URL")
        }
        Some("ERR") if says(["DB index is out of range", "Authentication required"]) => {
            (Class::Fatal, "; check REDIS_URL")
        }
        Some("OOM") => (Class::Transient, "; raise maxmemory or free some"),
        None if error.kind() == ErrorKind::InvalidClientConfig => (Class::Fatal, "; check REDIS_URL"),
        _ => (Class::Transient, ""),
    };
    let message = match error.code() {
        Some(code) => format!("{server} answered {code} {}{remedy}", error.detail().unwrap_or_default()),
        None => format!("{server} cannot be reached: {error}{remedy}"),
    };
    Error { class, message }
}

/// After a failover the old primary answers READONLY, and a new connection may find the new one.
pub(crate) fn spoils_the_connection(error: &RedisError) -> bool {
    matches!(error.code(), None | Some("READONLY" | "MASTERDOWN"))
}

/// The library gives a pipeline's error no code unless it is one of the few that it knows.
pub(crate) fn first_of_pipeline(error: RedisError) -> RedisError {
    let errors = error.clone().into_server_errors();
    errors.and_then(|errors| errors.first().map(|(_, first)| first.clone().into())).unwrap_or(error)
}
