-- Gives events dense positions, in the order in which they became visible.

-- Consecutive numbers that have consecutive positions.
create table foldline.journal (
  last_position bigint primary key,
  first_seq bigint not null,
  last_seq bigint not null unique,
  has_high boolean not null,
  has_low boolean not null
);

-- One row. It is read through its key, newest first, so that the old versions which a long transaction keeps alive
-- cost nothing.
create table foldline.frontier (
  position bigint primary key,
  last_id uuid,
  -- No event of the lane lies after this position.
  high_position bigint not null,
  low_position bigint not null,
  -- The numbers that have no position yet: holes, and all that are still to be drawn.
  unseen int8multirange not null
);
insert into foldline.frontier values (0, null, 0, 0, '{[1,)}');

create view foldline.head as select * from foldline.frontier order by position desc limit 1;

create function foldline.visible_among(numbers int8multirange, most int) returns table (seq bigint, low boolean)
language sql stable as $$
  select e.seq, e.low from unnest(numbers) gap cross join lateral (
    select seq, low from foldline.events
    where seq >= lower(gap) and seq < coalesce(upper(gap), 9223372036854775807) order by seq limit most
  ) e limit most
$$;

-- Journals some of the events that have become visible. `more` says that there may be others.
create function foldline.advance(
  out "position" bigint, out last_id uuid, out high_position bigint, out low_position bigint,
  out has_holes boolean, out more boolean
) language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  most constant int := 50000;
  state foldline.frontier;
  before bigint;
  runs foldline.journal[];
  run foldline.journal;
begin
  select * into state from foldline.head;
  more := false;
  perform from foldline.visible_among(state.unseen, 1);
  if found then
    select * into state from foldline.frontier f order by f.position desc limit 1 for update;
    before := state.position;
    -- Each of these two statements has one snapshot, in which a stream's visible events are a prefix of it.
    select case when count(*) = max(seq) - min(seq) + 1 then
      array[(0, min(seq), max(seq), bool_or(not low), bool_or(low))::foldline.journal]
    end into runs from foldline.visible_among(state.unseen, most);
    if runs is null then
      runs := array(
        select (0, min(seq), max(seq), bool_or(not low), bool_or(low))::foldline.journal
        from (select *, seq - row_number() over (order by seq) as run from foldline.visible_among(state.unseen, most)) v
        group by v.run order by v.run);
    end if;

    foreach run in array runs loop
      run.last_position := state.position + run.last_seq - run.first_seq + 1;
      update foldline.journal j set last_position = run.last_position, last_seq = run.last_seq
      where j.last_position = state.position
        and (j.last_seq, j.has_high, j.has_low) = (run.first_seq - 1, run.has_high, run.has_low);
      if not found then
        insert into foldline.journal values (run.*);
      end if;
      state.position := run.last_position;
      state.high_position := case when run.has_high then state.position else state.high_position end;
      state.low_position := case when run.has_low then state.position else state.low_position end;
    end loop;

    if state.position > before then
      update foldline.frontier f
      set position = state.position, high_position = state.high_position, low_position = state.low_position,
          last_id = (select e.id from foldline.events e where e.seq = run.last_seq),
          unseen = f.unseen - (select range_agg(int8range(r.first_seq, r.last_seq + 1)) from unnest(runs) r)
      where f.position = before returning f.* into state;
      more := state.position - before = most;
      -- What has a position may be published, so it must survive a crash even if its writer did not ask for that.
      if current_setting('synchronous_commit') = 'off' then
        perform set_config('synchronous_commit', 'on', true);
      end if;
    end if;
  end if;
  position := state.position;
  last_id := state.last_id;
  high_position := state.high_position;
  low_position := state.low_position;
  has_holes := state.unseen <> int8multirange(range_merge(state.unseen));
end $$;

-- The highest visible number, and a transaction id that was taken after it.
create function foldline.fence(out below bigint, out transaction_id text, out server text) language plpgsql as $$
begin
  select max(seq) into below from foldline.events;
  transaction_id := pg_current_xact_id();
  server := extract(epoch from pg_postmaster_start_time());
end $$;

-- Whoever drew a number below a fence took its transaction id earlier still. Once all such transactions have ended,
-- the holes below it are empty for ever. The caller holds the fence in memory, so a dump has no transaction id in it.
-- Returns whether the fence is spent.
create function foldline.forget_holes(below bigint, transaction_id text, server text) returns boolean
language plpgsql set enable_seqscan = off as $$
declare
  state foldline.frontier;
begin
  if server <> extract(epoch from pg_postmaster_start_time())::text then
    return true;
  elsif pg_snapshot_xmin(pg_current_snapshot()) <= transaction_id::xid8 then
    return false;
  end if;
  select * into state from foldline.frontier f order by f.position desc limit 1 for update;
  update foldline.frontier f set unseen = f.unseen - int8multirange(int8range(null, below))
  where f.position = state.position
    and not exists (select from foldline.visible_among(state.unseen * int8multirange(int8range(null, below)), 1));
  return found;
end $$;

create function foldline.position_of(number bigint) returns bigint language sql stable as $$
  select case when first_seq <= number then last_position - (last_seq - number) end
  from foldline.journal where last_seq >= number order by last_seq limit 1
$$;

create function foldline.holds(at_position bigint, event_id uuid) returns boolean language sql stable as $$
  select exists (
    select from foldline.events where id = event_id and seq = (
      select last_seq - (last_position - at_position) from foldline.journal
      where last_position >= at_position order by last_position limit 1))
$$;

-- The events after one position and up to another, in order. A null lane is both.
create function foldline.events_between(after bigint, until bigint, lane text)
returns table (
  stream text, version bigint, id uuid, type text, occurred_at timestamptz, data json, metadata json,
  "position" bigint, stored_at timestamptz, low boolean
) language sql stable as $$
  select e.stream, e.version, e.id, e.type, e.occurred_at, e.data, e.metadata, e.seq + j.shift, e.stored_at, e.low
  from (
    select first_seq, last_seq, last_position - last_seq as shift from foldline.journal
    where last_position > after
      and last_position <= coalesce((select min(last_position) from foldline.journal where last_position >= until), until)
      and case lane when 'high' then has_high when 'low' then has_low else true end
    order by last_position
  ) j cross join lateral (
    select * from foldline.events
    where seq between greatest(j.first_seq, after + 1 - j.shift) and least(j.last_seq, until - j.shift)
      and (lane is null or low = (lane = 'low'))
    order by seq
  ) e
$$;
