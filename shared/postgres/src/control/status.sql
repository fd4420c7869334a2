with troubles as (
  select name, array_agg(distinct message order by message) as messages
  from (
    select name, message from foldline.troubles where seen_at > now() - interval '3 seconds'
    union all
    -- From processes that cannot write.
    select said[1], 'Postgres: ' || said[2]
    from pg_stat_activity, regexp_match(application_name, '^foldline ([a-z0-9_-]+): (.+)') said
    where datname = current_database() and said is not null
  ) reported group by name
), cannot_write as (
  -- They run, and cannot renew their leases.
  select name from troubles, unnest(messages) message where message ~ '^Postgres: (the disk is full|it is read-only)'
), backlogs as (
  select *, greatest(extract(epoch from now() - stored_at), 0) as seconds from foldline.partition_backlogs
)
select json_build_object(
  'position', (select position from foldline.head),
  'rolledBack', (select rolled_back from foldline.store),
  'relay', (
    select json_build_object(
      'running', exists (select from foldline.leases where name = 'relay' and expires_at > now())
                 or exists (select from cannot_write where name = 'outbox-relay'),
      'positions', json_object_agg(lane, position),
      'troubles', coalesce((select messages from troubles where name = 'outbox-relay'), '{}'))
    from foldline.relay
    having exists (select from foldline.lanes where wants_topic)
        or exists (select from foldline.leases where name = 'relay' and expires_at > now() - interval '1 day')),
  'projections', array(
    select json_build_object(
      'name', p.name, 'category', p.category, 'reaction', p.reacts_to is not null, 'inPlace', p.in_place,
      'version', g.version, 'generation', g.number,
      'earlierGeneration', (select max(number) from foldline.generations where projection = p.name and state = 'retired'),
      'state', case
        when g.halted or g.void or (select rolled_back from foldline.store) then 'halted'
        when p.paused then 'paused'
        when not foldline.is_running(p.name, g.version, '1 second') and p.name not in (select name from cannot_write) then 'stopped'
        when g.fill_after is not null then 'refilling'
        else 'following' end,
      'filling', g.fill_after is not null,
      'fromKafka', (select bool_or(wants_topic) from foldline.lanes where generation = g.number),
      'position', (select min(position) from foldline.lanes where generation = g.number),
      'parked', (select count(*) from foldline.parked where generation = g.number),
      'troubles', coalesce((select messages from troubles where name = p.name), '{}'),
      -- After these positions, its events are counted in the store. Before them, in its partitions.
      'unpublished', (
        select json_object_agg(lane, case when l.position >= seated_at then greatest(l.position, r.position) else l.position end)
        from foldline.lanes l join foldline.relay r using (lane) where generation = g.number),
      'partitions', array(
        select json_build_object('lane', lane, 'partition', partition, 'lagEvents', case when counts then events else 0 end,
                                 'lagSeconds', case when counts then seconds else 0 end)
        from backlogs b join foldline.lanes l using (generation, lane) join foldline.relay r using (lane),
             lateral (select l.position between l.seated_at and r.position - 1 as counts) c
        where generation = g.number order by lane, partition),
      'rebuild', (
        select json_build_object(
          'generation', number, 'version', version, 'done', done, 'total', greatest(total, done), 'report', report,
          'attended', foldline.is_running(p.name, version, '0') and not p.paused,
          'secondsLeft', case when done > 0 and (fill_after is not null or not verified)
                              then extract(epoch from now() - started_at) * greatest(total - done, 0) / done end,
          'phase', case
            when halted then 'halted'
            when fill_after is not null then 'filling'
            when not verified then 'verifying'
            when state in ('held', 'serving') then case when hold then 'held' else 'failed' end
            else 'switching' end)
        from foldline.generations r
        where projection = p.name and state <> 'retired'
          and (state <> 'serving' or fill_after is not null or not verified or report is not null)
        order by state = 'serving' limit 1))
    from foldline.projections p join foldline.generations g on g.projection = p.name and g.state = 'serving'
    order by p.name))
