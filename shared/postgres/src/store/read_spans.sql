select e.stream, e.version, e.id, e.type, e.occurred_at, e.data, e.metadata, span.place
from unnest($1::text[], $2::bigint[], $3::bigint[]) with ordinality span (stream, after, until, place)
cross join lateral (
  select * from foldline.events
  where stream = span.stream and version > span.after and version <= coalesce(span.until, 9223372036854775807)
    and (span.until is not null or not (select unseen + '{}' from foldline.head) @> seq)
  order by version
) e
