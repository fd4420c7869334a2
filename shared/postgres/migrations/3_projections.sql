-- What is registered, how far each generation has got, and what operators have asked for.

create table foldline.store (
  -- Set when a sink or a topic has shown an event that the store no longer holds.
  rolled_back boolean not null
);
insert into foldline.store values (false);

create table foldline.leases (name text primary key, holder uuid, expires_at timestamptz not null);

-- A row is written only when the lease is near its end, so that holding one costs an idle store little.
create function foldline.hold_lease(lease text, claimant uuid) returns boolean language plpgsql as $$
begin
  perform from foldline.leases where name = lease and expires_at > now() + interval '3 seconds';
  if not found then
    insert into foldline.leases as l values (lease, claimant, now() + interval '5 seconds')
    on conflict (name) do update set holder = claimant, expires_at = excluded.expires_at
    where l.holder = claimant or l.expires_at <= now();
  end if;
  return exists (select from foldline.leases where name = lease and holder = claimant);
end $$;

-- What a process is waiting out. It rewrites its row while that lasts.
create table foldline.troubles (name text, message text, seen_at timestamptz not null, primary key (name, message));

create table foldline.projections (
  name text primary key check (name ~ '^[a-z][a-z0-9_]{0,29}$'),
  category text not null,
  -- Only for a reaction: the numbers that had no position when it was registered. It owes nothing for the others.
  reacts_to int8multirange,
  in_place boolean not null,
  parked_limit int not null,
  paused boolean not null default false
);

create table foldline.generations (
  number bigint generated always as identity primary key,
  projection text not null references foldline.projections on delete cascade,
  version int not null,
  state text not null check (state in ('building', 'held', 'switching', 'serving', 'retired')),
  -- It may hold events that the store has lost, so it is never written or served again.
  void boolean not null default false,
  -- It follows a void one. If they share storage, lost events stay there until it is verified.
  after_void boolean not null default false,
  -- It reached the limit on parked streams.
  halted boolean not null default false,
  hold boolean not null default false,
  verified boolean not null default false,
  has_served boolean not null default false,
  -- The last stream written by a fill. Null when none is owed.
  fill_after text collate "C",
  -- The progress of a fill or of the verification after it, in events.
  done bigint not null default 0,
  total bigint not null default 0,
  started_at timestamptz not null default now(),
  -- Why it is held: how it differs from the serving generation, or from the events.
  report jsonb
);
create unique index on foldline.generations (projection) where state = 'serving';
create unique index on foldline.generations (projection) where state in ('building', 'held', 'switching');

create table foldline.lanes (
  generation bigint references foldline.generations on delete cascade,
  lane text,
  -- Every event of the lane up to here is applied, or is left to a fill.
  position bigint not null,
  wants_topic boolean not null default false,
  -- The offsets lead to every event after this position. Those up to it must come from the store.
  seated_at bigint,
  primary key (generation, lane)
);

create table foldline.offsets (
  generation bigint, lane text, partition int, next_offset bigint not null,
  primary key (generation, lane, partition),
  foreign key (generation, lane) references foldline.lanes on delete cascade
);

create table foldline.writers (
  writer uuid primary key,
  generation bigint not null references foldline.generations on delete cascade,
  count bigint not null default 0,
  -- It may save nothing more, but its count still holds the sink to account.
  dismissed boolean not null default false,
  saved_at timestamptz not null default now(),
  -- When the count last rose.
  wrote_at timestamptz
);
create index on foldline.writers (generation);

create table foldline.parked (
  generation bigint references foldline.generations on delete cascade,
  stream text collate "C",
  version bigint not null,
  reason text not null,
  parked_at timestamptz not null default now(),
  primary key (generation, stream)
);

create table foldline.skips (
  projection text references foldline.projections on delete cascade,
  stream text collate "C",
  version bigint,
  skipped_at timestamptz not null default now(),
  skipped_by text not null default session_user,
  primary key (projection, stream, version)
);

create table foldline.handled (
  reaction text references foldline.projections on delete cascade,
  stream text collate "C",
  version bigint not null,
  primary key (reaction, stream)
);

create table foldline.requests (
  id bigint generated always as identity primary key,
  projection text not null references foldline.projections on delete cascade,
  action jsonb not null,
  done bigint not null default 0,
  answer json,
  made_at timestamptz not null default now()
);

-- From a sample, once the store is large.
create function foldline.estimate_events(category text) returns bigint language plpgsql as $$
declare
  percent float4 := least(100, 1e7 / greatest((select max(seq) from foldline.events), 1));
begin
  return (select count(*) * 100 / percent from foldline.events tablesample system (percent)
          where starts_with(stream, category || '-'));
end $$;

-- A generation follows from the present position. What came before is left to a fill.
create function foldline.add_generation(of_projection text, of_version int, in_state text) returns bigint
language plpgsql as $$
declare
  p foldline.projections;
  added bigint;
  head bigint := (select position from foldline.head);
  owes_fill boolean;
begin
  select * into p from foldline.projections where name = of_projection;
  owes_fill := p.reacts_to is null and (head > 0 or in_state <> 'serving');
  insert into foldline.generations (projection, version, state, verified, has_served, after_void, fill_after, total)
  values (p.name, of_version, in_state, in_state = 'serving', in_state = 'serving',
          exists (select from foldline.generations where projection = p.name and void), case when owes_fill then '' end,
          case when owes_fill then foldline.estimate_events(p.category) else 0 end)
  returning number into added;
  insert into foldline.lanes (generation, lane, position) values (added, 'high', head), (added, 'low', head);
  return added;
end $$;

-- Returns the serving generation, if this version may write it.
create function foldline.register(
  new_name text, new_category text, new_version int, is_reaction boolean, is_in_place boolean, from_kafka boolean,
  new_limit int
) returns bigint language plpgsql as $$
declare
  p foldline.projections;
begin
  -- So that a new reaction's first position and its unseen numbers agree. Every reader of the store waits for this lock.
  if is_reaction and not exists (select from foldline.projections where name = new_name) then
    perform from foldline.frontier f order by f.position desc limit 1 for share;
  end if;
  insert into foldline.projections (name, category, reacts_to, in_place, parked_limit)
  values (new_name, new_category, case when is_reaction then (select unseen from foldline.head) end, is_in_place, new_limit)
  on conflict (name) do update set parked_limit = new_limit returning * into p;
  if (p.category, p.reacts_to is not null, p.in_place) <> (new_category, is_reaction, is_in_place) then
    raise exception using errcode = 'FL400', message = format(
      '%L is registered with another category or kind of sink; choose another name, or run `foldline forget %s`',
      new_name, new_name);
  end if;
  if not exists (select from foldline.generations where projection = new_name) then
    perform foldline.want_topics(foldline.add_generation(new_name, new_version, 'serving'), from_kafka);
  end if;
  return (select number from foldline.generations
          where projection = new_name and state = 'serving' and version = new_version and not void);
end $$;

-- False if the store lacks one of the events, which stops every projection. A void generation proves nothing new.
create function foldline.check_witnesses(of_generation bigint, witnesses jsonb) returns boolean language plpgsql as $$
begin
  perform from jsonb_to_recordset(witnesses) w (position bigint, id uuid) where not foldline.holds(w.position, w.id);
  if not found then
    return true;
  end if;
  update foldline.store set rolled_back = true
  where exists (select from foldline.generations where number = of_generation and not void);
  return false;
end $$;

-- Returns what stands in the way, or null.
create function foldline.save_checkpoint(
  by_writer uuid, new_count bigint, witnesses jsonb, in_lane text, new_position bigint, new_offsets jsonb,
  filled_events bigint, filled_through text
) returns text language plpgsql as $$
declare
  of_generation bigint := (select generation from foldline.writers where writer = by_writer);
begin
  -- Whoever dismisses writers locks the generation first.
  perform from foldline.generations where number = of_generation for key share;
  perform from foldline.writers where writer = by_writer and not dismissed;
  if not found then
    return 'this writer was dismissed';
  elsif not foldline.check_witnesses(of_generation, witnesses) then
    return 'the event store was rolled back; run `foldline rebuild --all`';
  end if;
  update foldline.writers
  set count = new_count, saved_at = now(), wrote_at = case when new_count > count then now() else wrote_at end
  where writer = by_writer;
  if new_position is not null then
    update foldline.lanes set position = greatest(position, new_position)
    where generation = of_generation and lane = in_lane;
  elsif new_offsets is not null then
    insert into foldline.offsets as o
    select of_generation, in_lane, key::int, value::bigint from jsonb_each_text(new_offsets) order by 3
    on conflict (generation, lane, partition) do update set next_offset = excluded.next_offset
    where o.next_offset < excluded.next_offset;
  elsif filled_events is not null then
    update foldline.generations
    set fill_after = filled_through, done = case when filled_through is null then 0 else done + filled_events end,
        started_at = case when filled_through is null then now() else started_at end
    where number = of_generation and fill_after is not null;
  end if;
  return null;
end $$;

create function foldline.dismiss_writers(of_generation bigint) returns void language sql as $$
  select from foldline.generations where number = of_generation for update;
  update foldline.writers set dismissed = true where generation = of_generation and not dismissed;
$$;

create function foldline.record_loss(of_generation bigint) returns void language sql as $$
  select foldline.dismiss_writers(of_generation);
  delete from foldline.writers where generation = of_generation;
  update foldline.generations g
  set fill_after = '', done = 0, total = foldline.estimate_events(p.category), started_at = now()
  from foldline.projections p where g.number = of_generation and p.name = g.projection;
$$;

-- False if that passes the limit, which halts the generation.
create function foldline.park(of_generation bigint, streams text[], versions bigint[], reasons text[]) returns boolean
language plpgsql as $$
declare
  room int;
  fresh text[];
begin
  select p.parked_limit into room from foldline.generations g join foldline.projections p on p.name = g.projection
  where g.number = of_generation for no key update of g;
  room := greatest(0, room - (select count(*) from foldline.parked where generation = of_generation));
  fresh := array(select unnest(streams) except select stream from foldline.parked where generation = of_generation);
  insert into foldline.parked as p (generation, stream, version, reason)
  select of_generation, n.* from unnest(streams, versions, reasons) n (stream, version, reason)
  where n.stream not in (select unnest(fresh[room + 1 :]))
  on conflict (generation, stream) do update set version = excluded.version, reason = excluded.reason,
    parked_at = case when p.version = excluded.version then p.parked_at else now() end;
  update foldline.generations set halted = true where number = of_generation and cardinality(fresh) > room;
  return not found;
end $$;
