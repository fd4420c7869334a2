select e.stream, e.version, e.id, e.type, e.occurred_at, e.data, e.metadata
from unnest($2::text[]) asked (stream)
cross join lateral (
  select * from foldline.events
  where stream = asked.stream
    and version > coalesce((select version from foldline.handled where reaction = $1 and stream = asked.stream), 0)
    and (select reacts_to - (select unseen from foldline.head) from foldline.projections where name = $1) @> seq
  order by version limit 16
) e
