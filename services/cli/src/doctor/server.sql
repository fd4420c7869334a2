-- What can be checked with or without a store.
with store as (
  select oid, relnamespace from pg_class where relname = 'events' and relnamespace = to_regnamespace('foldline')
), books as (
  select oid from pg_class
  where relnamespace = to_regnamespace('foldline') and relkind = 'r' and relname not in ('events', 'categories', 'migrations')
)
values
  ('postgres version', current_setting('server_version_num')::int >= 140000, 'upgrade to Postgres 14 or later'),
  ('primary', not pg_is_in_recovery(), 'this is a standby; point DATABASE_URL at the primary'),
  ('writable', pg_is_in_recovery() or current_setting('default_transaction_read_only') = 'off',
   'default_transaction_read_only is on for this role or database; services go on by themselves once it is reset'),
  ('direct connection', (select source = 'client' from pg_settings where name = 'DateStyle'),
   'point DATABASE_URL at Postgres itself; behind a pooler Foldline cannot lift timeouts or steady its plans'),
  ('encoding', current_setting('server_encoding') = 'UTF8', 'create the database with the encoding UTF8'),
  ('fsync', current_setting('fsync')::boolean, 'set fsync = on, or a crash of the host can lose events'),
  ('autovacuum', current_setting('autovacuum')::boolean, 'set autovacuum = on; checkpoints are updated all the time'),
  ('store', exists (select from store), 'run `foldline migrate`'),
  ('may read events',
   coalesce((select has_schema_privilege(relnamespace, 'usage') and has_table_privilege(oid, 'select') from store), true),
   format('grant usage on schema foldline to %1$I; grant select on foldline.events, foldline.categories to %1$I', current_user)),
  ('may keep checkpoints', coalesce((select bool_and(has_table_privilege(oid, 'update')) from books), true),
   format('to run a service as %I, give it what deploy/roles.sql grants to foldline_service', current_user)),
  ('may import', has_database_privilege(current_database(), 'temporary'),
   format('to import as %1$I: grant temporary on database %2$I to %1$I', current_user, current_database())),
  ('may append', coalesce((select has_table_privilege(oid, 'insert') from store), true),
   format('to append or import as %1$I: grant insert on foldline.events, foldline.categories to %1$I', current_user)),
  ('may make read models', has_database_privilege(current_database(), 'create'),
   format('to migrate or project into Postgres as %1$I: grant create on database %2$I to %1$I', current_user, current_database()))
