-- The first event that cannot be stored. $1 is the limit on categories.
select p.event, p.line, case
  when p.version = p.previous_version
    then format('version %s of %L is also on line %s', p.version, p.stream, p.previous_line)
  else format('version %s of %L leaves a gap: version %s is in neither the file nor the store',
              p.version, p.stream, greatest(p.previous_version, s.stored_version) + 1)
  end as cause
from pg_temp.placed p join pg_temp.streams s using (stream)
where p.version - 1 is distinct from p.previous_version
  and (p.version = p.previous_version or p.version - 1 > s.stored_version)

union all
select p.event, p.line,
       format('version %s of %L is already stored, and its %s differs%s', p.version, p.stream, compared.member,
              case when compared.is_ranked then '; it has no version, so if it is a new event, pass --append' end)
from pg_temp.placed p join pg_temp.streams s using (stream) cross join lateral (
  -- What the line left out is null, and so differs from nothing. Equal texts need no parsing.
  select case
    when given.type <> stored.type then 'type'
    when given.id <> stored.id then 'id'
    when given.occurred_at <> stored.occurred_at then 'occurredAt'
    when given.data <> stored.data::text and given.data::jsonb <> stored.data::jsonb then 'data'
    when given.metadata <> coalesce(stored.metadata::text, '{}')
     and given.metadata::jsonb <> coalesce(stored.metadata::jsonb, '{}') then 'metadata'
  end as member, given.version is null as is_ranked
  from pg_temp.incoming given, foldline.events stored
  where given.ctid = p.source and stored.stream = p.stream and stored.version = p.version
  -- Keeps this a look-up for each event, which no estimate can turn into a scan of the store.
  offset 0
) compared
where p.version <= s.stored_version and compared.member is not null

union all
select event, line, format('%L would be category %s, and the limit is %s', name, nth, $1)
from (
  select *, (select count(distinct name) from foldline.categories) + row_number() over (order by event) as nth
  from pg_temp.new_categories
) numbered
where nth > $1

order by event limit 1
