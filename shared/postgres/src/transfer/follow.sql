-- Gives each line that has no version the next one of its stream, after the store's and the file's own. A line whose id
-- is stored already keeps that event's version, so it is not added twice.
create temporary table followers on commit drop as
with ends as (
  select stream,
         greatest(max(version), (select max(version) from foldline.events where stream = given.stream), 0) as version,
         bool_or(version is null and id is not null) as seeks_ids
  from pg_temp.incoming given group by stream
), stored as (
  select stream, id, min(e.version) as version
  from ends join foldline.events e using (stream) where ends.seeks_ids group by stream, id
)
select given.ctid as source, stream, stored.version is null as is_new, coalesce(
  stored.version,
  ends.version + count(*) filter (where stored.version is null) over (partition by stream order by given.event)
) as version
from pg_temp.incoming given join ends using (stream) left join stored using (stream, id)
where given.version is null;

update pg_temp.incoming given set version = followers.version from pg_temp.followers where given.ctid = followers.source;
