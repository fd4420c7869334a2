begin isolation level read committed;
set local enable_seqscan = on;
set local work_mem = '64MB';

-- The transaction's id must come before its numbers: see foldline.forget_holes.
select pg_current_xact_id();

create temporary table incoming (
  event bigint not null,
  line bigint not null,
  version bigint,
  occurred_at timestamptz,
  id uuid,
  exact boolean not null,
  low boolean not null,
  stream text collate "C" not null,
  type text not null,
  data text not null,
  metadata text
) on commit drop;

-- The lines whose id counts as made by the store: see unkeyed.sql.
create temporary table unkeyed (source tid not null) on commit drop;
