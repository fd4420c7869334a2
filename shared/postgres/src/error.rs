use foldline_engine::{Class, Error, Result};
use sqlx::error::DatabaseError;
use sqlx::postgres::PgDatabaseError;

/// Each is short enough for an `application_name`, beside the longest name of a projection.
const DISK_FULL: &str = "the disk is full";
const READ_ONLY: &str = "it is read-only";

/// Sorts what sqlx returns into the engine's classes.
pub(crate) trait Classify<T> {
    /// For a query on the store or the bookkeeping, where missing tables mean that nobody has migrated yet.
    fn classify(self) -> Result<T>;
}

impl<T> Classify<T> for sqlx::Result<T> {
    fn classify(self) -> Result<T> {
        self.map_err(|error| classify(&error))
    }
}

/// Like [`Classify`], for a query on a generation's own tables.
pub(crate) trait Storage<T> {
    fn in_storage(self) -> Result<T>;
}

impl<T> Storage<T> for sqlx::Result<T> {
    fn in_storage(self) -> Result<T> {
        self.map_err(|error| match error.as_database_error() {
            Some(cause) if is_undefined(&error) => Error::conflict(format!("Postgres: {}", cause.message())),
            _ => classify(&error),
        })
    }
}

pub(crate) fn sqlstate(error: &sqlx::Error) -> Option<String> {
    Some(error.as_database_error()?.code()?.into_owned())
}

/// An undefined table, schema or function.
pub(crate) fn is_undefined(error: &sqlx::Error) -> bool {
    matches!(sqlstate(error).as_deref(), Some("42P01" | "3F000" | "42883"))
}

pub(crate) fn classify(error: &sqlx::Error) -> Error {
    let Some(refusal) = error.as_database_error() else {
        return Error::transient(match error {
            sqlx::Error::PoolTimedOut => {
                "Postgres: no connection within 3 s; it is down or busy, or DATABASE_POOL_SIZE is too small".into()
            }
            other => format!("Postgres: {other}"),
        });
    };
    let (code, message) = (refusal.code().unwrap_or_default(), refusal.message());
    let class = match (&*code, code.get(..2).unwrap_or_default()) {
        _ if is_undefined(error) => return Error::transient(format!("Postgres: {message}; run `foldline migrate`")),
        ("3D000", _) => return Error::transient(format!("Postgres: {message}; create it, or mend DATABASE_URL")),
        ("FL400", _) => return Error::fatal(message),
        ("FL423", _) => return Error::transient(message),
        ("53100", _) => return Error::transient(format!("Postgres: {DISK_FULL}: {message}")),
        ("25006", _) => return Error::transient(format!("Postgres: {READ_ONLY}: {message}")),
        // A publication's row filter or column list does not suit the table, and that is no fault of the projection.
        ("42P10", _) if is_from(refusal, &["execReplication.c"]) => {
            return Error::transient(format!("Postgres: {message}; change the publication that filters it"));
        }
        ("FL410", _) => return Error::conflict(message),
        // Near a wraparound, the server stops taking writes with the code of an oversized value.
        ("54000", _) if is_from(refusal, &["varsup.c", "multixact.c"]) => Class::Transient,
        // Bad values, broken constraints, and rows too large for an index.
        (_, "21" | "22" | "23" | "54") => Class::Poison,
        // A wrong password, a missing privilege, or a table definition that is not SQL.
        (_, "28" | "42") => Class::Fatal,
        _ => Class::Transient,
    };
    Error { class, message: format!("Postgres: {message}") }
}

/// The cause, if the error says that Postgres answers and takes no writes.
pub(crate) fn why_no_writes(error: &Error) -> Option<&'static str> {
    [DISK_FULL, READ_ONLY].into_iter().find(|cause| error.message.starts_with(&format!("Postgres: {cause}")))
}

/// For errors that share a code. Their messages are translated, and their source files are not.
fn is_from(refusal: &dyn DatabaseError, files: &[&str]) -> bool {
    let file = refusal.try_downcast_ref::<PgDatabaseError>().and_then(PgDatabaseError::file);
    file.is_some_and(|file| files.contains(&file))
}
