-- The first event whose id another version of its stream has, in the file or in the store.
select event, line, format('the id %s belongs to version %s of %L', id, owner, stream)
from (
  select p.event, p.line, p.stream, p.version, given.id, coalesce(
    (select version from foldline.events where stream = p.stream and id = given.id and keyed),
    min(p.version) over (partition by p.stream, given.id)
  ) as owner
  from pg_temp.placed p join pg_temp.incoming given on given.ctid = p.source
  where given.id is not null and p.source not in (select source from pg_temp.unkeyed)
) owned
where owner <> version
order by event limit 1
