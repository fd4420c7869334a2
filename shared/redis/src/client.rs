use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldline_engine::Result;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, Pipeline, RedisResult};

use crate::error::{first_of_pipeline, sort, spoils_the_connection};
use crate::scripts;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Under the engine's own patience, so that a silent connection is seen here, and replaced.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

/// One connection to a server, which is opened when needed and again after a failure. Clones share it.
///
/// [`Settings::client`](crate::Settings::client) makes one.
#[derive(Clone)]
pub struct Client {
    server: redis::Client,
    /// The library's connection manager would keep a connection that has gone silent, or whose server was demoted.
    connection: Arc<Mutex<Option<MultiplexedConnection>>>,
}

impl Client {
    pub(crate) fn new(server: redis::Client) -> Self {
        Self { server, connection: Arc::default() }
    }

    pub(crate) async fn query<T: FromRedisValue>(&self, command: Cmd) -> Result<T> {
        let (reply,) = self.pipeline(redis::pipe().add_command(command)).await?;
        Ok(reply)
    }

    /// Runs the commands in order on one connection, and so on one server. They must be safe to repeat.
    pub(crate) async fn pipeline<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T> {
        self.attempt(commands).await.map_err(first_of_pipeline).map_err(|error| {
            if spoils_the_connection(&error) {
                *self.open() = None;
            }
            sort(self, &error)
        })
    }

    async fn attempt<T: FromRedisValue>(&self, commands: &Pipeline) -> RedisResult<T> {
        let mut connection = self.connect().await?;
        match commands.query_async(&mut connection).await.map_err(first_of_pipeline) {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                scripts::load_all().exec_async(&mut connection).await?;
                commands.query_async(&mut connection).await
            }
            result => result,
        }
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        if let Some(connection) = self.open().clone() {
            return Ok(connection);
        }
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(ANSWER_TIMEOUT));
        let connection = self.server.get_multiplexed_async_connection_with_config(&config).await?;
        Ok(self.open().get_or_insert(connection).clone())
    }

    fn open(&self) -> MutexGuard<'_, Option<MultiplexedConnection>> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Display for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Redis at {}", self.server.get_connection_info().addr())
    }
}
