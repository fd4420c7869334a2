insert into foldline.events (version, occurred_at, id, keyed, low, stream, type, data, metadata)
select missing.version, coalesce(given.occurred_at, now()), coalesce(given.id, gen_random_uuid()),
       given.id is not null and missing.source not in (select source from pg_temp.unkeyed), missing.low, given.stream, given.type,
       case when octet_length(given.data) > 524288 then foldline.shed(given.data::json) else given.data::json end,
       case when octet_length(given.metadata) > 524288 then foldline.shed(given.metadata::json) else given.metadata::json end
from (
  select p.source, p.version, p.turn, s.low
  from pg_temp.placed p join pg_temp.streams s using (stream)
  where p.version > s.stored_version
  order by p.turn, p.version
) missing
-- The offset keeps this a look-up for each event, so that the data is never sorted.
cross join lateral (select * from pg_temp.incoming where ctid = missing.source offset 0) given
order by missing.turn, missing.version
