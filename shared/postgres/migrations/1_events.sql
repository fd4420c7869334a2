create table foldline.events (
  -- Numbers become visible out of order, and some never do. Readers go by the journal's positions instead.
  -- The sequence must cache nothing: see foldline.forget_holes.
  seq bigint generated always as identity (cache 1) primary key,
  version bigint not null,
  occurred_at timestamptz not null,
  stored_at timestamptz not null default clock_timestamp(),
  id uuid not null,
  -- The writer chose the id, so a repeated append must be able to find it.
  keyed boolean not null,
  low boolean not null,
  stream text collate "C" not null,
  type text not null,
  -- Text, not jsonb: it is read far more often than it is queried, and reading then costs a copy.
  data json not null,
  metadata json,
  unique (stream, version)
);
create unique index events_keyed on foldline.events (stream, id) where keyed;

-- Not unique, or the first open append of a category would hold up the others.
create table foldline.categories (name text not null);

create function foldline.refuse(stream text, event int, cause text) returns void language plpgsql as $$
begin
  raise exception using errcode = 'FL400',
    message = format('cannot append to %L: %s%s', left(stream, 200), 'event ' || event || ': ', cause);
end $$;

create function foldline.admit_category(category text) returns void language plpgsql as $$
declare
  known int := (select count(distinct name) from foldline.categories);
begin
  if known >= 200 then
    raise exception using errcode = 'FL400',
      message = format('%L would be category %s, and the limit is 200', category, known + 1);
  end if;
  insert into foldline.categories values (category);
end $$;

-- The limits that only an event of some size can pass.
create function foldline.check_limits(stream text, event int, data jsonb, metadata jsonb, bytes bigint) returns void
language plpgsql as $$
declare
  field record;
  levels int := 0;
  layer jsonb := jsonb_build_array(data, metadata);
  containers constant jsonpath := 'strict $[*] ? (@.type() == "object" || @.type() == "array")';
begin
  if bytes > 524288 then
    perform foldline.refuse(stream, event, format('it is %s bytes, and the limit is 524288', bytes));
  end if;
  if layer @? 'strict $.**{65} ? (@.type() == "object" || @.type() == "array")' then
    while layer @? containers and levels < 1000 loop
      levels := levels + 1;
      layer := jsonb_path_query_array(layer, 'strict $.**{2}');
    end loop;
    perform foldline.refuse(stream, event,
      format('it has %s levels of nesting%s, and the limit is 64', levels, case levels when 1000 then ' or more' end));
  end if;
  select key, octet_length(value) as bytes into field from jsonb_each_text(data)
  where octet_length(value) > 200 and key ~ '(^id|Id|_id)$' limit 1;
  if found then
    perform foldline.refuse(stream, event,
      format('the id in %L is %s bytes, and the limit is 200', left(field.key, 200), field.bytes));
  end if;
end $$;

-- The version that an earlier append of these very events ended at, or null if there was none.
create function foldline.earlier_append(stream text, events jsonb) returns bigint language plpgsql as $$
declare
  earlier record;
begin
  select count(stored.version) as events, max(stored.version) as version,
         count(distinct stored.version - given.place) = 1 as in_order, count(given.id) - count(distinct given.id) as twice
  into earlier
  from (select (event ->> 'id')::uuid as id, place from jsonb_array_elements(events) with ordinality e (event, place)) given
  left join lateral (
    select e.version from foldline.events e where e.stream = earlier_append.stream and e.id = given.id and e.keyed limit 1
  ) stored on true;
  if earlier.twice > 0 then
    perform foldline.refuse(stream, null, 'two of the events have the same id');
  elsif earlier.events > 0 and not (earlier.events = jsonb_array_length(events) and earlier.in_order) then
    perform foldline.refuse(stream, null, 'an event id is already stored, but this is no repeat of that whole append');
  end if;
  return earlier.version;
end $$;

-- Appends events to a stream that is at the expected version (0: new; null: any), and returns the new version.
create function foldline.append(stream text, expected bigint, events jsonb, priority text default 'high')
returns bigint language plpgsql
-- A plan that was cached while the table was small would scan it for the rest of the session.
set enable_seqscan = off
as $$
declare
  total int;
  latest bigint;
  is_low boolean;
  earlier bigint;
  transaction_id xid8;
  event jsonb;
  data_text text;
  metadata_text text;
  happened timestamptz;
  bytes bigint;
begin
  if octet_length(stream) > 200 then
    perform foldline.refuse(stream, null, format('the name is %s bytes, and the limit is 200', octet_length(stream)));
  elsif (stream collate "C" ~ '^[a-z][a-z0-9_]*-.') is not true then
    perform foldline.refuse(stream, null, 'the name is not <category>-<id>, with a category like [a-z][a-z0-9_]*');
  elsif (priority in ('high', 'low')) is not true then
    perform foldline.refuse(stream, null, 'the priority must be high or low');
  elsif jsonb_typeof(events) is distinct from 'array' then
    perform foldline.refuse(stream, null, 'the events must be a JSON array');
  end if;
  total := jsonb_array_length(events);
  if total > 10000 then
    perform foldline.refuse(stream, null, format('it has %s events, and the limit is 10000', total));
  elsif total > 1 then
    -- A value from a table may be compressed, and would be unpacked again for each event.
    events := events #> '{}';
  end if;
  -- The transaction's id must come before its numbers: see foldline.forget_holes.
  transaction_id := pg_current_xact_id();

  <<attempt>> loop
    select e.version, e.low into latest, is_low
    from foldline.events e where e.stream = append.stream order by e.version desc limit 1;
    if not found then
      latest := 0;
      is_low := priority = 'low';
      perform from foldline.categories c where c.name = split_part(stream, '-', 1);
      if not found and total > 0 then
        perform foldline.admit_category(split_part(stream, '-', 1));
      end if;
    end if;
    if events @? '$[*].id' then
      earlier := foldline.earlier_append(stream, events);
      if earlier is not null then
        return earlier;
      end if;
    end if;
    if expected <> latest then
      raise exception using errcode = 'FL409', detail = latest,
        message = format('%L is at version %s, not %s', stream, latest, expected);
    end if;

    for place in 1 .. total loop
      event := events -> (place - 1);
      if jsonb_typeof(event -> 'type') is distinct from 'string' or octet_length(event ->> 'type') not between 1 and 200 then
        perform foldline.refuse(stream, place, 'it needs a type, which is a string of 1 to 200 bytes');
      elsif jsonb_typeof(event -> 'data') <> 'object' or jsonb_typeof(event -> 'metadata') not in ('object', 'null') then
        perform foldline.refuse(stream, place, 'its data and metadata must be JSON objects');
      elsif event - '{type,data,id,metadata,occurredAt,stream,version}'::text[] <> '{}' then
        perform foldline.refuse(stream, place, 'it may have only type, data, id, metadata and occurredAt');
      end if;
      happened := now();
      if event ->> 'occurredAt' is not null then
        if event ->> 'occurredAt' collate "C" !~* '^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$' then
          perform foldline.refuse(stream, place, 'occurredAt must be RFC 3339 with a zone, like 2010-12-01T08:26:00Z');
        end if;
        -- The cast would round digits past the microsecond, which may move a time into the next day.
        happened := regexp_replace(event ->> 'occurredAt', '(\.\d{6})\d+', '\1');
        if happened not between '0001-01-01Z' and '9999-12-30Z' then
          perform foldline.refuse(stream, place, 'occurredAt must lie between 0001-01-01 and 9999-12-30');
        end if;
      end if;
      data_text := coalesce(event ->> 'data', '{}');
      metadata_text := event ->> 'metadata';
      bytes := octet_length(data_text) + coalesce(octet_length(metadata_text), 0) + octet_length(event ->> 'type');
      -- Within 200 bytes, only a run of brackets can nest too deep.
      if bytes > 200 or strpos(concat(data_text, metadata_text), '[[') > 0 then
        perform foldline.check_limits(stream, place, event -> 'data', event -> 'metadata', bytes);
      end if;

      insert into foldline.events (version, occurred_at, id, keyed, low, stream, type, data, metadata)
      values (latest + place, happened, coalesce((event ->> 'id')::uuid, gen_random_uuid()), event ->> 'id' is not null,
              is_low, stream, event ->> 'type', data_text::json, metadata_text::json)
      on conflict on constraint events_stream_version_key do nothing;
      -- The first event's place in the unique index is the lock on the stream, so only it can lose a race.
      continue attempt when not found;
    end loop;
    return latest + total;
  end loop;
end $$;
