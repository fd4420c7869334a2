select exists (
  select from foldline.events e
  join foldline.lanes l on l.generation = $1 and l.lane = case when e.low then 'low' else 'high' end
  join foldline.generations g on g.number = l.generation
  where e.stream = asked.stream and e.version = asked.version
    and foldline.position_of(e.seq) <= l.position
    and (g.fill_after is null or e.stream <= g.fill_after)
    and not exists (select from foldline.parked p where p.generation = $1 and p.stream = e.stream and p.version <= e.version)
)
from unnest($2::text[], $3::bigint[]) with ordinality asked (stream, version, place) order by place
