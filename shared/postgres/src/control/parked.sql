select to_json(array(
  select json_build_object(
    'projection', projection, 'stream', stream, 'version', version, 'type', e.type,
    'data', case when octet_length(e.data::text) <= 4096 then e.data end,
    'reason', reason, 'parkedAt', parked_at, 'ageSeconds', extract(epoch from now() - parked_at))
  from (
    select distinct on (projection, stream) projection, p.*
    from foldline.parked p join foldline.generations g on g.number = p.generation
    where state <> 'retired' and ($1::text is null or projection = $1)
    order by projection, stream, state <> 'serving'
  ) parked join foldline.events e using (stream, version)
  order by parked_at, projection, stream))
