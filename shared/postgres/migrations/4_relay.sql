-- What the relay has published, which ties positions in the store to offsets in Kafka.

create table foldline.schemas (
  id int generated always as identity primary key,
  -- Both null for the two schemas that belong to no event type.
  category text,
  type text,
  data_schema text,
  record_schema text not null,
  added_at timestamptz not null default now()
);
create unique index on foldline.schemas (md5(record_schema));

-- The ids under which the relay has published them: their own, or those that an external registry gave.
create table foldline.registry_ids (
  id int, schema_id int references foldline.schemas, primary key (id, schema_id)
);

create table foldline.relay (lane text primary key, position bigint not null);
insert into foldline.relay values ('high', 0), ('low', 0);

-- Every event after the relay's position will be published at or after these offsets.
create table foldline.topic_ends (
  category text, lane text, partition int, end_offset bigint not null, primary key (category, lane, partition)
);

-- Runs of records that some projection has yet to apply.
create table foldline.spans (
  category text, lane text, partition int, end_offset bigint,
  first_position bigint not null,
  stored_at timestamptz not null,
  primary key (category, lane, partition, end_offset)
);

-- By when the lane was published up to a position. At most one row a second.
create table foldline.publications (
  lane text, last_position bigint, published_at timestamptz not null, primary key (lane, last_position)
);

create view foldline.category_lanes as
select l.*, p.category, g.projection
from foldline.lanes l
join foldline.generations g on g.number = l.generation
join foldline.projections p on p.name = g.projection;

-- For each seated lane and partition, what is published and not yet applied.
create view foldline.partition_backlogs as
select l.generation, l.lane, l.category, e.partition, coalesce(o.next_offset, 0) as next_offset,
       greatest(e.end_offset - coalesce(o.next_offset, 0), 0) as events, oldest.first_position, oldest.stored_at
from foldline.category_lanes l
join foldline.topic_ends e using (category, lane)
left join foldline.offsets o using (generation, lane, partition)
left join lateral (
  select s.first_position, s.stored_at from foldline.spans s
  where (s.category, s.lane, s.partition) = (e.category, e.lane, e.partition)
    and s.end_offset > coalesce(o.next_offset, 0)
  order by s.end_offset limit 1
) oldest on true
where l.seated_at is not null;

-- Moves the positions of lanes that follow a topic up to what their offsets prove.
create function foldline.settle(of_generation bigint) returns void language plpgsql as $$
begin
  update foldline.lanes l set position = proven.position
  from (
    select r.lane, coalesce(min(b.first_position) - 1, r.position) as position
    from foldline.relay r join foldline.partition_backlogs b using (lane)
    where b.generation = of_generation group by r.lane
  ) proven
  where l.generation = of_generation and l.lane = proven.lane and l.position >= l.seated_at and l.position < proven.position;
end $$;

-- Gives offsets to the lanes that wait for a topic. Everything that changes seats or topics holds the relay's row.
create function foldline.seat_lanes(in_lane text) returns void language plpgsql as $$
declare
  published bigint;
  waiting record;
begin
  select position into published from foldline.relay where lane = in_lane for update;
  for waiting in
    select * from foldline.category_lanes l
    where lane = in_lane and wants_topic and seated_at is null
      and exists (select from foldline.topic_ends e where (e.category, e.lane) = (l.category, l.lane))
  loop
    update foldline.lanes set seated_at = published where generation = waiting.generation and lane = in_lane;
    insert into foldline.offsets
    select waiting.generation, lane, partition, end_offset from foldline.topic_ends
    where category = waiting.category and lane = in_lane;
  end loop;
end $$;

create function foldline.unseat(of_generation bigint, in_lane text) returns void language plpgsql as $$
begin
  perform from foldline.relay where lane = in_lane for update;
  perform from foldline.lanes where generation = of_generation and lane = in_lane and seated_at is not null;
  if found then
    perform foldline.dismiss_writers(of_generation);
    update foldline.lanes set seated_at = null where generation = of_generation and lane = in_lane;
    delete from foldline.offsets where generation = of_generation and lane = in_lane;
  end if;
end $$;

-- Has a generation follow Kafka from now on, or the store.
create function foldline.want_topics(of_generation bigint, wanted boolean) returns void language plpgsql as $$
begin
  perform from foldline.relay order by lane for update;
  update foldline.lanes set wants_topic = wanted where generation = of_generation;
  if wanted then
    perform foldline.seat_lanes(lane) from foldline.relay;
  else
    perform foldline.settle(of_generation);
    perform foldline.unseat(of_generation, lane) from foldline.relay;
  end if;
end $$;

-- Forgets a topic that has lost records. The relay opens it afresh, and its readers catch up from the store.
create function foldline.reset_topic(of_category text, in_lane text) returns void language sql as $$
  select from foldline.relay where lane = in_lane for update;
  select foldline.unseat(generation, lane) from foldline.category_lanes where category = of_category and lane = in_lane;
  delete from foldline.topic_ends where category = of_category and lane = in_lane;
  delete from foldline.spans where category = of_category and lane = in_lane;
$$;

-- Lets only the lease's holder through, and only from the position that is stored.
create function foldline.lock_relay(leader uuid, in_lane text, at_position bigint) returns void language plpgsql as $$
begin
  perform from foldline.relay where lane = in_lane and position = at_position for update;
  if not found or not exists (select from foldline.leases where name = 'relay' and holder = leader) then
    raise exception using errcode = 'FL410', message = 'another relay has taken over';
  end if;
end $$;

create function foldline.open_topic(leader uuid, in_lane text, at_position bigint, of_category text, ends jsonb)
returns void language sql as $$
  select foldline.lock_relay(leader, in_lane, at_position);
  insert into foldline.topic_ends select of_category, in_lane, key::int, value::bigint from jsonb_each_text(ends)
  on conflict do nothing;
  select foldline.seat_lanes(in_lane);
$$;

create function foldline.save_relay(leader uuid, in_lane text, at_position bigint, new_position bigint, new_spans jsonb)
returns void language plpgsql as $$
begin
  perform foldline.lock_relay(leader, in_lane, at_position);
  update foldline.relay set position = new_position where lane = in_lane;
  if new_spans = '[]' then
    return;
  end if;
  perform from jsonb_to_recordset(new_spans) s (category text)
  where not exists (select from foldline.topic_ends e where e.category = s.category and e.lane = in_lane);
  if found then
    raise exception using errcode = 'FL410', message = 'a topic was reset';
  end if;
  with saved as (
    insert into foldline.spans
    select category, in_lane, partition, end_offset, first_position, stored_at
    from jsonb_populate_recordset(null::foldline.spans, new_spans) returning *
  )
  insert into foldline.topic_ends select category, lane, partition, end_offset from saved
  on conflict (category, lane, partition) do update set end_offset = excluded.end_offset;

  update foldline.publications set last_position = new_position, published_at = now()
  where lane = in_lane and published_at >= date_trunc('second', now())
    and last_position = (select max(last_position) from foldline.publications where lane = in_lane);
  if not found then
    insert into foldline.publications values (in_lane, new_position, now());
  end if;
end $$;

-- Drops the spans that everyone has applied. A lane that is a day behind lets go of its own, and will read the store.
create function foldline.prune_spans(in_lane text) returns void language plpgsql as $$
declare
  behind bigint;
begin
  perform from foldline.relay where lane = in_lane for update;
  for behind in
    select distinct b.generation from foldline.partition_backlogs b
    where b.lane = in_lane and b.events > 0 and now() - interval '1 day' > (
      select published_at from foldline.publications
      where lane = in_lane and last_position >= b.first_position order by last_position limit 1)
  loop
    perform foldline.unseat(behind, in_lane);
  end loop;
  perform foldline.seat_lanes(in_lane);
  delete from foldline.spans s
  using (
    select e.category, e.partition, least(e.end_offset, min(b.next_offset)) as applied
    from foldline.topic_ends e left join foldline.partition_backlogs b using (category, lane, partition)
    where e.lane = in_lane group by e.category, e.lane, e.partition
  ) everyone
  where (s.category, s.lane, s.partition) = (everyone.category, in_lane, everyone.partition)
    and s.end_offset <= everyone.applied;
end $$;

-- After the store was rolled back: versions will be used again, so nothing that sinks or topics hold can be trusted.
create function foldline.start_epoch() returns void language plpgsql as $$
begin
  update foldline.store set rolled_back = false where rolled_back;
  if not found then
    return;
  end if;
  perform from foldline.relay order by lane for update;
  update foldline.leases set holder = null, expires_at = now() where name = 'relay';
  perform foldline.reset_topic(category, lane) from (select distinct category, lane from foldline.topic_ends) t;
  perform foldline.dismiss_writers(number) from foldline.generations;
  delete from foldline.generations where state <> 'serving';
  update foldline.generations g set void = true
  from foldline.projections p where p.name = g.projection and p.reacts_to is null;
  -- The sinks may hold generations that the store has forgotten, and numbers must rise.
  perform setval(pg_get_serial_sequence('foldline.generations', 'number'),
                 greatest(extract(epoch from now())::bigint, (select max(number) from foldline.generations)));
end $$;
