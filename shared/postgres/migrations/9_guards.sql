-- Keeps stored events from being changed by accident, or hidden by a sequence that was set back.

-- Appends queue behind a migration that waits for a lock, so it gives up soon and is tried again.
set local lock_timeout = '1s';

create function foldline.refuse_change() returns trigger language plpgsql as $$
begin
  raise exception using errcode = 'FL403',
    message = format('cannot %s foldline.%s: the read models would no longer match the store', lower(tg_op), tg_table_name),
    hint = 'Append an event that corrects the earlier one.';
end $$;

create trigger append_only before update or delete or truncate on foldline.events execute function foldline.refuse_change();
create trigger append_only before update or delete or truncate on foldline.categories execute function foldline.refuse_change();
create trigger append_only before delete or truncate on foldline.journal execute function foldline.refuse_change();
create trigger append_only before delete or truncate on foldline.frontier execute function foldline.refuse_change();

-- When the events' sequence was last found behind them, in microseconds. A sequence, since that must outlast a rollback.
create sequence foldline.rewind_noticed;
-- The value that the journal has been mended for.
alter table foldline.store add rewind_mended bigint;

create function foldline.notice_rewind() returns void language sql as $$
  select setval('foldline.rewind_noticed', (extract(epoch from clock_timestamp()) * 1e6)::bigint)
$$;

-- Logical replication carries rows and not sequences, so an upgrade by it leaves the sequence behind the events.
create function foldline.raise_sequence() returns void language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
declare
  highest bigint := (select max(seq) from foldline.events);
begin
  if highest > coalesce(pg_sequence_last_value('foldline.events_seq_seq'), 0) then
    perform foldline.notice_rewind();
    perform setval('foldline.events_seq_seq', highest);
  end if;
end $$;

-- After a collision: whether the number that this session last drew was in use. If so, the next one is not.
create function foldline.pass_used_number() returns boolean language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
declare
  drawn bigint := currval('foldline.events_seq_seq');
begin
  if not exists (select from foldline.events where seq = drawn) then
    return false;
  end if;
  -- If it was the highest, the sequence no longer looks behind.
  perform foldline.notice_rewind(), foldline.raise_sequence();
  return true;
end $$;

-- The numbers below the last position's that have no position, whether or not they are forgotten.
create function foldline.holes() returns int8multirange language sql stable as $$
  select coalesce(range_agg(int8range(after + 1, first_seq)), '{}')
  from (select first_seq, lag(last_seq, 1, 0::bigint) over (order by last_seq) as after from foldline.journal) runs
  where first_seq > after + 1
$$;

-- Whether an event has drawn a number that was forgotten. It reads the whole journal.
create function foldline.hides_events() returns boolean language sql stable as $$
  select exists (select from foldline.visible_among(foldline.holes() - (select unseen from foldline.head), 1))
$$;

-- While the sequence was behind, an append may have drawn a forgotten number. So every hole is looked at again.
create function foldline.mend_sequence(always boolean) returns void language plpgsql
security definer set search_path = pg_catalog, pg_temp as $$
declare
  noticed bigint;
  holes int8multirange;
begin
  perform foldline.raise_sequence();
  perform setval(name, highest) from (values
    ('foldline.generations_number_seq'::regclass, (select max(number) from foldline.generations)),
    ('foldline.requests_id_seq', (select max(id) from foldline.requests)),
    ('foldline.schemas_id_seq', (select max(id) from foldline.schemas))) others (name, highest)
  where highest > coalesce(pg_sequence_last_value(name), 0);
  noticed := pg_sequence_last_value('foldline.rewind_noticed');
  if always or noticed is distinct from (select rewind_mended from foldline.store) then
    perform from foldline.frontier for update;
    holes := foldline.holes();
    update foldline.frontier set unseen = unseen + holes;
    update foldline.projections set reacts_to = reacts_to + holes where reacts_to is not null;
    update foldline.store set rewind_mended = noticed;
  end if;
end $$;

-- A fence vouches only for numbers that were drawn in rising order, so a rewind spends it, as a restart does.
create function foldline.fence_scope() returns text language sql stable as $$
  select concat_ws(' ', extract(epoch from pg_postmaster_start_time()), rewind_mended) from foldline.store
$$;

create or replace function foldline.fence(out below bigint, out transaction_id text, out server text) language plpgsql as $$
begin
  server := foldline.fence_scope();
  select max(seq) into below from foldline.events;
  transaction_id := pg_current_xact_id();
end $$;

create or replace function foldline.forget_holes(below bigint, transaction_id text, server text) returns boolean
language plpgsql set enable_seqscan = off as $$
declare
  state foldline.frontier;
begin
  if pg_snapshot_xmin(pg_current_snapshot()) <= transaction_id::xid8 then
    return server <> foldline.fence_scope();
  end if;
  select * into state from foldline.frontier f order by f.position desc limit 1 for update;
  if server <> foldline.fence_scope() then
    return true;
  end if;
  update foldline.frontier f set unseen = f.unseen - int8multirange(int8range(null, below))
  where f.position = state.position
    and not exists (select from foldline.visible_among(state.unseen * int8multirange(int8range(null, below)), 1));
  return found;
end $$;

-- Every writer and reader needs these, whatever default privileges say. They change nothing unless the sequence is behind.
grant execute on function foldline.pass_used_number, foldline.mend_sequence to public;
