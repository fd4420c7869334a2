-- Where each event belongs in its stream and in the store's order. The data stays behind, so that no sort carries it.
create temporary table placed on commit drop as
select source, event, line, stream, version, low, by_rank_alone,
       lag(version) over by_version as previous_version,
       lag(line) over by_version as previous_line,
       -- The event's own rank in the file, unless an earlier version of its stream comes later.
       max(event) over by_version as turn
from (
  select ctid as source, event, line, stream, low, version is null and id is null as by_rank_alone,
         coalesce(version, row_number() over (partition by stream order by event)) as version
  from pg_temp.incoming
) ranked
window by_version as (partition by stream order by version, event rows unbounded preceding);

analyze pg_temp.placed (stream, version, previous_version);
