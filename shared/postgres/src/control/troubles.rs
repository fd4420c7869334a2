//! Shows in the status what a projection or the relay is waiting out.

use foldline_engine::{Monitor, Result};
use sqlx::PgConnection;

use crate::Store;
use crate::error::Classify;
use crate::store::own_connection;

/// Reports the troubles of this process's loops of one name.
pub struct Troubles {
    store: Store,
    name: String,
    /// While Postgres takes no writes, the trouble is this connection's `application_name`, which every role can see.
    messenger: Option<PgConnection>,
}

impl Troubles {
    /// It reports nothing yet.
    pub fn new(store: &Store, name: &str) -> Self {
        Self { store: store.clone(), name: name.into(), messenger: None }
    }

    /// What it reports shows for a few seconds. If Postgres cannot be reached, there is nobody to tell.
    pub async fn report(&mut self) {
        let monitors = Monitor::all();
        let troubles = monitors.iter().filter(|monitor| monitor.name() == self.name).filter_map(Monitor::trouble);
        let storable = |trouble: String| trouble.chars().filter(|each| *each != '\0').take(400).collect::<String>();
        let (troubles, messenger) = (Vec::from_iter(troubles.map(storable)), self.messenger.take());
        if troubles.is_empty() {
            return;
        }
        let report = sqlx::query(
            "with expired as (delete from foldline.troubles where name = $1 and message <> all ($2) and seen_at < now() - interval '1 minute')
             insert into foldline.troubles select distinct $1, unnest($2), now()
             on conflict (name, message) do update set seen_at = now()",
        );
        if let Err(refusal) = self.store.run(report.bind(&self.name).bind(troubles)).await
            && let Some(cause) = crate::error::why_no_writes(&refusal)
        {
            self.messenger = Monitor::bounded("Postgres", self.announce(messenger, cause)).await.ok();
        }
    }

    async fn announce(&self, messenger: Option<PgConnection>, cause: &str) -> Result<PgConnection> {
        let mut messenger = match messenger {
            Some(connection) => connection,
            None => own_connection(self.store.pool()).await?,
        };
        let rename = sqlx::query("select set_config('application_name', format('foldline %s: %s', $1, $2), false)");
        rename.bind(&self.name).bind(cause).execute(&mut messenger).await.classify()?;
        Ok(messenger)
    }
}
