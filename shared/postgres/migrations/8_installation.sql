-- Who this store is to the servers that it shares with others, and what was chosen when it was set up.

-- Running services queue behind a migration that waits for a lock, so it gives up soon and is tried again.
set local lock_timeout = '1s';

-- A table with no key takes no update while a publication covers it.
alter table foldline.store replica identity full,
  add installation uuid,
  -- Until then, its processes take over what another installation has abandoned.
  add takes_over_until timestamptz,
  -- It has no use for the order read models.
  add store_only boolean not null default false,
  add view_schema text not null default 'public';
alter table foldline.categories replica identity full;

-- Not random, so that a backup from before this migration comes to the same id.
update foldline.store set installation = (
  select md5(extract(epoch from installed_on) || ' ' || execution_time)::uuid from foldline.migrations where version = 1);
alter table foldline.store alter installation set not null;

-- The stock schemas are added only along with the order read models.
update foldline.store set store_only = true
where exists (select from foldline.schemas) and not exists (select from foldline.schemas where type = 'StockAdjusted');

-- The categories whose topic this lane has ever opened. Kafka forgets a claim that is not renewed for a week.
alter table foldline.relay add opened text[] not null default '{}';
update foldline.relay r set opened = array(
  select category from foldline.topic_ends where lane = r.lane
  union select name from foldline.categories where r.position > 0);

create or replace function foldline.open_topic(leader uuid, in_lane text, at_position bigint, of_category text, ends jsonb)
returns void language sql as $$
  select foldline.lock_relay(leader, in_lane, at_position);
  update foldline.relay set opened = opened || of_category where lane = in_lane and of_category <> all (opened);
  insert into foldline.topic_ends select of_category, in_lane, key::int, value::bigint from jsonb_each_text(ends)
  on conflict do nothing;
  select foldline.seat_lanes(in_lane);
$$;

-- A copy of the database has the same installation. It has another instance, however it was made, and so has the
-- original after a restart.
create function foldline.identity() returns json language sql stable as $$
  select json_build_object(
    'installation', installation,
    'instance', md5(d.oid || ' ' || extract(epoch from pg_postmaster_start_time()))::uuid,
    'database', d.datname,
    'renewedAt', now(),
    'takesOver', coalesce(takes_over_until > now(), false),
    'projections', array(select name from foldline.projections))
  from foldline.store, pg_database d where d.datname = current_database()
$$;

create function foldline.opened_topics() returns json language sql stable as $$
  select json_agg(json_build_array(category, lane)) from foldline.relay, unnest(opened) category
$$;

-- An import asks, and its role may have no right but to append.
create function foldline.is_store_only() returns boolean language sql stable
security definer set search_path = pg_catalog, pg_temp as $$
  select store_only from foldline.store
$$;
grant execute on function foldline.is_store_only to public;
