-- What an event may be, and how it is appended. The reader of event files holds the same rules in Rust.
--
-- All of this runs in the application's session, whatever its settings. So a backslash appears only in an E'' string,
-- a time only in ISO order with its offset, and a name of ours only with its schema.

drop function foldline.check_event(text, int, jsonb);

create or replace function foldline.read_time(stream text, event int, spelled text) returns timestamptz
language plpgsql strict as $$
declare
  part text[];
  clock interval;
  happened timestamptz;
begin
  -- Taking a time apart is slow, so RFC 3339 goes to the cast, unless it has a leap second.
  if spelled like '2___-__-__T__:__:__%'
     and spelled ~ '^[0-9]+-[0-9]+-[0-9]+T[0-9]+:[0-9]+:[0-5][0-9]([.][0-9]+)?(Z|[+-][0-9][0-9]:[0-9][0-9])$' then
    -- The cast would round digits past the microsecond, which may move a time into the next day.
    if spelled like '%.________%' then
      spelled := regexp_replace(spelled, '(?<=[.][0-9]{6})[0-9]+', '');
    end if;
    begin
      return spelled::timestamptz;
    exception when data_exception then
      -- What follows says why, or takes an offset that is too wide for the cast.
      null;
    end;
  end if;

  part := regexp_match(spelled,
    '^(?:[+]00)?([0-9]{4})-?([0-9]{2})-?([0-9]{2})[Tt ]([0-9]{2})(?::?([0-5][0-9])(?::?([0-5][0-9]|60)(?:[.,]([0-9]+))?)?)?'
    '(?:[Zz]|([+-])([01][0-9]|2[0-5])(?::?([0-5][0-9])(?::?([0-5][0-9]))?)?)(?:[[][^]]+[]])*$');
  if part is null then
    perform foldline.refuse(stream, event, 'occurredAt must be RFC 3339 with a zone, like 2010-12-01T08:26:00Z');
  end if;
  -- A leap second counts as the second before it, and so stays in its day.
  clock := make_interval(hours => part[4]::int, mins => coalesce(part[5]::int, 0),
    secs => least(coalesce(part[6]::int, 0), 59) + ('0.' || coalesce(left(part[7], 6), '0'))::float8);
  begin
    happened := (make_date(part[1]::int, part[2]::int, part[3]::int) + clock) at time zone interval '0';
  exception when datetime_field_overflow then
    happened := null;
  end;
  if happened is null or clock > interval '24 hours' then
    perform foldline.refuse(stream, event, format('occurredAt is %s, and there is no such time', left(spelled, 60)));
  end if;
  happened := happened - case part[8] when '-' then -1 else 1 end * make_interval(
    hours => coalesce(part[9]::int, 0), mins => coalesce(part[10]::int, 0), secs => coalesce(part[11]::int, 0));
  if happened not between '0001-01-01 00:00+00' and '9999-12-30 00:00+00' then
    perform foldline.refuse(stream, event, 'occurredAt must lie between 0001-01-01 and 9999-12-30');
  end if;
  return happened;
end $$;

create function foldline.read_id(stream text, event int, spelled jsonb) returns uuid language plpgsql strict as $$
declare
  id text := spelled #>> '{}';
begin
  -- A number of 32 digits would pass the cast.
  if jsonb_typeof(spelled) = 'number' then
    raise invalid_text_representation;
  elsif id like 'urn:uuid:%' then
    id := substr(id, 10);
  end if;
  return id::uuid;
exception when invalid_text_representation then
  perform foldline.refuse(stream, event, format('its id must be a uuid, and is %s', left(spelled::text, 60)));
end $$;

-- Holds an event to the rules for its shape and size, and returns its data. `version` is the one that it would get.
create function foldline.check_event(stream text, place int, event jsonb, version bigint, priority text) returns text
language plpgsql as $$
declare
  data text := coalesce(event ->> 'data', '{}');
  member record;
begin
  if jsonb_typeof(event -> 'type') is distinct from 'string' or octet_length(event ->> 'type') not between 1 and 200 then
    perform foldline.refuse(stream, place, 'it needs a type, which is a string of 1 to 200 bytes');
  elsif jsonb_typeof(event -> 'data') not in ('object', 'null')
     or jsonb_typeof(event -> 'metadata') not in ('object', 'null') then
    perform foldline.refuse(stream, place, 'its data and metadata must be JSON objects');
  elsif event - '{type,data,id,metadata,occurredAt}'::text[] <> '{}' then
    -- A line of an event file says where it belongs, and may do so here if the call agrees.
    for member in
      select key, value, jsonb_build_object('stream', stream, 'version', version, 'priority', priority) -> key as called
      from jsonb_each(event - '{type,data,id,metadata,occurredAt}'::text[])
    loop
      if member.called is null then
        perform foldline.refuse(stream, place,
          format('it may have only type, data, id, metadata and occurredAt, and has %L', left(member.key, 60)));
      elsif member.value not in ('null', member.called)
        and not (member.key = 'version' and member.value::text ~ ('^"[+]?0*' || version || '"$')) then
        perform foldline.refuse(stream, place,
          format('its %s is %s, and the call makes it %s', member.key, left(member.value::text, 200), member.called));
      end if;
    end loop;
  end if;
  perform foldline.check_limits(stream, place, nullif(event -> 'data', 'null'), event -> 'metadata',
    octet_length(concat(event ->> 'type', data, event ->> 'metadata')));
  return data;
end $$;

-- The limit on size leaves out needless spaces and escapes, so a text that is past it with them sheds them. Only numbers
-- padded with zeros can still be too long after that.
create function foldline.shed(spelled json) returns json language plpgsql immutable strict as $$
declare
  bare text;
begin
  if octet_length(spelled::text) <= 524288 then
    return spelled;
  end if;
  select string_agg(
    case when hit[1] like '"%' then hit[1]::jsonb::text else translate(hit[1], E' \t\r\n', '') end, '' order by place
  ) into bare
  from regexp_matches(spelled::text, E'"(?:[^"\\\\]|\\\\.)*"|[^"]+', 'g') with ordinality as hits (hit, place);
  return case when octet_length(bare) > 524288 then bare::jsonb::json else bare::json end;
end $$;

-- Refuses the first event in which an object, at any depth, has a key twice. Otherwise it returns the events.
create function foldline.check_keys(stream text, events json) returns json language plpgsql
set jit = off as $$
declare
  twice record;
begin
  -- What lies deeper than an event may nest is refused for that.
  with recursive node (place, level, value) as (
    select e.place::int, 0, e.value from json_array_elements(case json_typeof(events) when 'array' then events end)
      with ordinality as e (value, place)
    union all
    select place, level + 1, child.value from node cross join lateral (
      select value from json_each(case json_typeof(node.value) when 'object' then node.value end)
      union all
      select value from json_array_elements(case json_typeof(node.value) when 'array' then node.value end)
    ) child
    where level <= 64 and json_typeof(child.value) in ('object', 'array')
  )
  select place, key into twice from node cross join lateral (
    select key from json_object_keys(case json_typeof(value) when 'object' then value end) as key
    group by key having count(*) > 1
  ) repeated
  order by place limit 1;
  if found then
    perform foldline.refuse(stream, twice.place, format('the key %s is given twice', to_json(left(twice.key, 60))));
  end if;
  return events;
end $$;

-- The text as json, or an error if it repeats a key. It spares the usual text foldline.check_keys, which is slow, and the
-- planner inlines it.
do $$
begin
  execute 'create function foldline.unique_json(stream text, spelled text, parsed jsonb) returns json language sql return '
    || case when current_setting('server_version_num')::int >= 170000 then 'json(spelled with unique keys)'
       -- jsonb drops a repeated key, and its colon with it. Only a colon that was written as an escape could hide that.
       else $body$
         case when spelled like any ('{%u003a%,%u003A%}')
                or cardinality(string_to_array(spelled, ':')) <> cardinality(string_to_array(parsed::text, ':'))
           then foldline.check_keys(stream, spelled::json) else spelled::json end
       $body$ end;
end $$;

-- Says why a text is no JSON that the store can hold, and which event is at fault if that can be told.
create function foldline.refuse_text(stream text, spelled text) returns void language plpgsql as $$
declare
  event json;
  place int;
  detail text;
begin
  if json_typeof(spelled::json) = 'array' then
    for event in select json_array_elements(spelled::json) loop
      place := coalesce(place, 0) + 1;
      perform event::jsonb::text;
    end loop;
  end if;
  place := null;
  perform spelled::jsonb::text;
  perform foldline.check_keys(stream, spelled::json);
exception when data_exception or program_limit_exceeded then
  get stacked diagnostics detail = pg_exception_detail;
  perform foldline.refuse(stream, place, case sqlstate
    when '22003' then 'a number has more than 131072 digits before the point or 16383 after'
    when '54001' then 'it has thousands of levels of nesting, and the limit is 64'
    else concat_ws(': ', 'it is not JSON that Postgres can store', sqlerrm, left(nullif(detail, ''), 200)) end);
end $$;

drop function foldline.earlier_append(text, jsonb);

-- The version that an earlier append of these very events ended at, or null if there was none. A retry may well have
-- a new time and metadata, so those are not compared.
create function foldline.earlier_append(stream text, events jsonb, priority text) returns bigint language plpgsql as $$
declare
  given record;
  matched int := 0;
  ended bigint;
begin
  for given in
    select e.event, e.place::int, stored.*
    from jsonb_array_elements(events) with ordinality as e (event, place) cross join lateral (
      select s.id, s.version, s.type, s.data from foldline.events s
      where s.stream = earlier_append.stream and s.keyed
        and s.id = (select foldline.read_id(earlier_append.stream, e.place::int, e.event -> 'id'))
      limit 1
    ) stored
    order by e.place
  loop
    if foldline.check_event(stream, given.place, given.event, given.version, priority)::jsonb <> given.data::jsonb
       or given.event ->> 'type' <> given.type then
      perform foldline.refuse(stream, given.place, format('its id %s is that of version %s, which has %s', given.id,
        given.version, case when given.event ->> 'type' = given.type then 'other data' else 'another type' end));
    end if;
    perform foldline.read_time(stream, given.place, given.event ->> 'occurredAt');
    matched := matched + (ended is null or given.version = ended + 1)::int;
    ended := given.version;
  end loop;
  if ended is not null and matched < jsonb_array_length(events) then
    perform foldline.refuse(stream, given.place, 'its id is already stored, but this is no repeat of that whole append');
  end if;
  return ended;
end $$;

-- The usual append is spared this, since a category that the store knows has passed it.
create function foldline.check_category(stream text) returns void language plpgsql as $$
begin
  if stream !~ '^[a-z][a-z0-9_]*-' then
    perform foldline.refuse_arguments(stream, '[]', 'high');
  end if;
end $$;

-- Stores all but the first event of an append, in one statement.
create function foldline.insert_later(later foldline.events[], is_low boolean) returns void language plpgsql as $$
declare
  stored int;
  twice int;
begin
  insert into foldline.events (version, occurred_at, id, keyed, low, stream, type, data, metadata)
  select version, coalesce(occurred_at, current_timestamp), coalesce(id, gen_random_uuid()), id is not null, is_low,
         stream, type, data, metadata
  from unnest(later) on conflict do nothing;
  get diagnostics stored = row_count;
  if stored = cardinality(later) then
    return;
  end if;
  select min(given.ordinality) + 1 into twice from unnest(later) with ordinality given
  join foldline.events e on e.stream = given.stream and e.id = given.id and e.keyed and e.version <> given.version;
  if twice is not null then
    perform foldline.refuse((later[1]).stream, twice, 'an earlier event of this append has the same id');
  end if;
  -- The others may have numbers already, and an event cannot take one after its successor's.
  perform foldline.pass_used_number();
  raise serialization_failure using message = 'the sequence of foldline.events was behind its rows; try again';
end $$;

-- Appends events to a stream that is at the expected version (0: new; null: any), and returns the new version. Where the
-- caller gave text, `spelled` is that text, and data and metadata are stored as it has them.
--
-- Postgres prepares each expression anew in every transaction, and that is most of the cost here. So the usual append
-- passes a few quick tests, and only an unusual one goes through the functions above.
create function foldline.append_events(stream text, expected bigint, events jsonb, priority text, spelled json)
returns bigint language plpgsql
-- A plan that was cached while the table was small would scan it for the rest of the session.
set enable_seqscan = off
as $$
declare
  -- The transaction's id must come before its numbers: see foldline.forget_holes.
  transaction_id xid8 := pg_current_xact_id();
  -- A stream that is expected to be new is not looked up. If it exists after all, the insert says so.
  look boolean := expected <> 0;
  latest bigint;
  is_low boolean;
  earlier bigint;
  event jsonb;
  spellings json[];
  later foldline.events[];
begin
  if (octet_length(stream) <= 200 and stream like '%-_%' and priority in ('high', 'low')) is not true then
    perform foldline.refuse_arguments(stream, events, priority);
  elsif (events @@ 'strict $.size() == 1') is not true then
    if (events @@ 'strict $.size() <= 10000') is not true then
      perform foldline.refuse_arguments(stream, events, priority);
    elsif events = '[]' then
      look := true;
    elsif spelled is not null then
      -- Text is parsed whole for each member that is taken from it, so it is split into its events first.
      spellings := array(select json_array_elements(spelled));
    end if;
  end if;
  if look is null then
    -- Under serializable a look locks a page of the index, which new streams with like names write to. So there a
    -- stream at any version is first taken for a new one, unless an event says which version it is.
    if current_setting('transaction_isolation') = 'serializable' then
      look := events @? '$[*].version';
    else
      look := true;
    end if;
  end if;

  <<attempt>> loop
    if look then
      select e.version, e.low into latest, is_low
      from foldline.events e where e.stream = append_events.stream order by e.version desc limit 1;
      if found and events @? '$[*].id' then
        earlier := foldline.earlier_append(stream, events, priority);
        if earlier is not null then
          return earlier;
        end if;
      end if;
      if expected <> coalesce(latest, 0) then
        perform foldline.check_category(stream);
        raise exception using errcode = 'FL409', detail = coalesce(latest, 0),
          message = format('%L is at version %s, not %s', stream, coalesce(latest, 0), expected);
      end if;
    end if;
    if latest is null then
      latest := 0;
      -- The index has the database's own collation.
      perform from foldline.categories c where c.name = split_part(stream, '-', 1) collate "default";
      if not found then
        perform foldline.check_category(stream);
        perform foldline.admit_category(split_part(stream, '-', 1)) where events <> '[]';
      end if;
    end if;

    -- To count the events first would cost more than to run past their end.
    for index in 0 .. 10000 loop
      event := events -> index;
      exit attempt when event is null;
      declare
        kind text := event ->> 'type';
        data_text text := event ->> 'data';
        data json;
        metadata json;
        given_id uuid;
        happened timestamptz;
      begin
        latest := latest + 1;
        if spellings is null then
          data := spelled #> '{0,data}';
        else
          data := spellings[index + 1] -> 'data';
        end if;
        -- The text as written counts too, for it may be padded.
        if (event @? 'strict $ ? (@.type > "" && @.data.type() == "object" && !exists(@.data.**{64}))'
            and greatest(octet_length(kind), octet_length(data_text), pg_column_size(data)) <= 200
            and event - '{type,data,id,occurredAt}'::text[] = '{}') is not true then
          data_text := foldline.check_event(stream, index + 1, event, latest, priority);
          data := case when event -> 'data' <> 'null' then foldline.shed(data) end;
          if event -> 'metadata' <> 'null' then
            metadata := foldline.shed(coalesce(
              spellings[index + 1] -> 'metadata', spelled #> '{0,metadata}', (event ->> 'metadata')::json));
          end if;
        end if;
        if data is null then
          data := data_text::json;
        end if;
        if event ?| '{id,occurredAt}' then
          given_id := foldline.read_id(stream, index + 1, event -> 'id');
          happened := foldline.read_time(stream, index + 1, event ->> 'occurredAt');
        end if;

        if index > 0 then
          later[index] := (null, latest, happened, null, given_id, null, null, stream, kind, data, metadata)::foldline.events;
          continue;
        end if;
        -- The first event's place in the unique indexes is the lock on the stream, so only it can lose a race.
        loop
          insert into foldline.events (version, occurred_at, id, keyed, low, stream, type, data, metadata)
          values (latest, coalesce(happened, current_timestamp), coalesce(given_id, gen_random_uuid()),
                  given_id is not null, coalesce(is_low, priority = 'low'), stream, kind, data, metadata)
          on conflict do nothing;
          exit when found;
          look := exists (select from foldline.events e where e.stream = append_events.stream and e.version >= latest);
          continue attempt when look;
          if not foldline.pass_used_number() then
            raise exception 'an event collides with a stored one; has foldline.events a policy or an index of yours?';
          end if;
        end loop;
      end;
    end loop;
  end loop;
  if later is not null then
    perform foldline.insert_later(later, coalesce(is_low, priority = 'low'));
  end if;
  return latest;
end $$;

-- There is an append for each type that a driver may send. In each, the collation spreads to every text further down,
-- so that the caller's own has no say in a comparison or a pattern.
create or replace function foldline.append(stream text, expected bigint, events jsonb, priority text default 'high')
returns bigint language plpgsql as $$
begin
  -- A value from a table may be compressed, and would be unpacked again for each event.
  return foldline.append_events(stream collate "C", expected, events #> '{}', priority, null);
end $$;

-- A literal or an untyped parameter comes here too.
create function foldline.append(stream text, expected bigint, events text, priority text default 'high')
returns bigint language plpgsql as $$
declare
  parsed jsonb;
  spelled json;
begin
  -- This block writes nothing, so it takes no transaction id.
  begin
    parsed := events::jsonb;
    spelled := foldline.unique_json(stream collate "C", events, parsed);
  exception when data_exception or program_limit_exceeded then
    perform foldline.refuse_text(stream collate "C", events);
    raise;
  end;
  return foldline.append_events(stream collate "C", expected, parsed, priority, spelled);
end $$;

create function foldline.append(stream text, expected bigint, events json, priority text default 'high')
returns bigint language plpgsql as $$
begin
  return foldline.append(stream, expected, events::text, priority);
end $$;

-- Whoever may call the jsonb append may call the new ones and what they need. Nobody else may call the new ones.
do $$
declare
  first constant regprocedure := 'foldline.append(text, bigint, jsonb, text)';
  added record;
  grantee text;
begin
  for added in
    select oid::regprocedure as name, proname like 'append%' as is_append, proowner, proacl from pg_proc
    where pronamespace = 'foldline'::regnamespace and oid <> first and proname in (
      'append', 'append_events', 'check_category', 'check_event', 'check_keys', 'earlier_append', 'insert_later',
      'read_id', 'refuse_text', 'shed', 'unique_json')
  loop
    for grantee in
      select case a.grantee when 0 then 'public' else a.grantee::regrole::text end
      from aclexplode(coalesce(added.proacl, acldefault('f', added.proowner))) a
      where added.is_append and a.grantee <> added.proowner
    loop
      execute format('revoke all on function %s from %s', added.name, grantee);
    end loop;
    for grantee in
      select case a.grantee when 0 then 'public' else a.grantee::regrole::text end
      from pg_proc p, aclexplode(coalesce(p.proacl, acldefault('f', p.proowner))) a where p.oid = first
    loop
      execute format('grant execute on function %s to %s', added.name, grantee);
    end loop;
  end loop;
end $$;
