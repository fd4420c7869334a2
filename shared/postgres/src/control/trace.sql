select to_json(array(
  select json_build_object(
    'version', e.version, 'position', place.position, 'id', e.id, 'type', e.type, 'data', e.data, 'metadata', e.metadata,
    'lane', place.lane, 'occurredAt', e.occurred_at, 'storedAt', e.stored_at,
    'publishedAt', (select published_at from foldline.publications
                    where lane = place.lane and last_position >= place.position order by last_position limit 1),
    'consumers', coalesce((
      select json_object_agg(p.name, case
        when not p.reacts_to @> e.seq then 'beforeStart'
        when exists (select from foldline.skips where (projection, stream, version) = (p.name, e.stream, e.version)) then 'skipped'
        when parked.version = e.version then 'parked'
        when parked.version < e.version then 'owed'
        when p.reacts_to is not null then
          case when (select version from foldline.handled where reaction = p.name and stream = e.stream) >= e.version
               then 'applied' else 'owed' end
        when place.position <= l.position and (g.fill_after is null or e.stream <= g.fill_after) then 'applied'
        else 'owed' end)
      from foldline.projections p
      join foldline.generations g on g.projection = p.name and g.state = 'serving'
      join foldline.lanes l on l.generation = g.number and l.lane = place.lane
      left join foldline.parked on parked.generation = g.number and parked.stream = e.stream
      where p.category = split_part(e.stream, '-', 1)), '{}'))
  from foldline.events e,
       lateral (select foldline.position_of(e.seq) as position, case when e.low then 'low' else 'high' end as lane) place
  where e.stream = $1 and e.version > $2 order by e.version limit $3))
