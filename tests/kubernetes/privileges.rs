//! The least privileges of `deploy/`, on servers of their own since roles and users belong to a whole server.

use foldline_servers::{Kind, Server};
use harness::World;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use url::Url;

use super::{read, repository};

const REDIS_PASSWORD: &str = "redis-password";

/// A migrated world, whose own settings stay those of an administrator.
pub struct Restricted {
    pub world: World,
    _servers: [Server; 2],
}

impl Restricted {
    pub async fn start() -> Self {
        let servers = [Kind::Postgres, Kind::Valkey].map(|kind| Server::started(kind, &[]).unwrap());
        let this = Self { world: World::with(servers.iter().flat_map(Server::settings)).await, _servers: servers };
        let (world, namespace) = (&this.world, &this.world.namespace);

        let acl = read(repository("deploy/redis.acl")).replace('~', &format!("~{namespace}:"));
        let rules: Vec<_> = acl.split_whitespace().skip(1).collect();
        let add_user = redis::cmd("ACL").arg("SETUSER").arg(rules).arg(format!(">{REDIS_PASSWORD}")).take();
        add_user.exec_async(&mut world.redis().await.unwrap()).await.unwrap();

        let roles = ["owner", "service", "api", "writer"].map(|role| format!("create role foldline_{role} login;"));
        let setup = format!("{} alter database {namespace} owner to foldline_owner", roles.concat());
        this.run_as("postgres", &setup).await.unwrap();
        let migrate = world.launch("foldline").args(["migrate"]);
        migrate.env("DATABASE_URL", this.database_url("foldline_owner")).output().await.success();
        this.run_as("foldline_owner", &read(repository("deploy/roles.sql"))).await.unwrap();
        this
    }

    pub fn database_url(&self, role: &str) -> String {
        let mut url = Url::parse(&self.world.settings["DATABASE_URL"]).unwrap();
        url.set_username(role).unwrap();
        url.into()
    }

    pub fn redis_url(&self) -> String {
        self.world.settings["REDIS_URL"].replace("://", &format!("://foldline:{REDIS_PASSWORD}@"))
    }

    pub async fn run_as(&self, role: &str, sql: &str) -> sqlx::Result<()> {
        let mut connection = PgConnection::connect(&self.database_url(role)).await?;
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await?;
        connection.close().await
    }

    pub async fn assert_only_the_owner_can_change_an_event(&self) {
        for role in ["foldline_service", "foldline_api", "foldline_writer"] {
            for sql in ["delete from foldline.events", "update foldline.events set type = 'Other'"] {
                let refusal = self.run_as(role, sql).await.unwrap_err().to_string();
                assert!(refusal.contains("permission denied"), "{role}: {refusal}");
            }
        }
    }
}
