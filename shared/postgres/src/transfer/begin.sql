begin isolation level read committed;
set local enable_seqscan = on;
set local work_mem = '64MB';

-- Has the server notice that an import was interrupted, rather than finish the statement. Windows cannot.
do $$ begin
  set local client_connection_check_interval = '1s';
exception when invalid_parameter_value then
  null;
end $$;

-- The transaction's id must come before its numbers: see foldline.forget_holes.
select pg_current_xact_id();

-- Fails before the file is read if nobody has migrated.
select from foldline.categories limit 0;

create temporary table incoming (
  event bigint not null,
  line bigint not null,
  version bigint,
  occurred_at timestamptz,
  id uuid,
  low boolean not null,
  stream text collate "C" not null,
  type text not null,
  data text not null,
  metadata text
) on commit drop;
