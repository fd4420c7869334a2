select json_build_object(
  'keeper', foldline.hold_lease(p.name || ' v' || $2, $3),
  -- The grace outlasts a restart, so that a lingering old version does not take over from a new one.
  'outranked', exists (
    select from foldline.leases where starts_with(name, p.name || ' v') and expires_at > now() - interval '10 seconds'
      and case when name ~ ' v\d+$' then split_part(name, ' v', 2)::int > $2 end),
  'rolled_back', (select rolled_back from foldline.store),
  'paused', p.paused,
  'generations', array(
    select json_build_object(
      'number', number, 'version', version, 'state', state, 'void', void, 'halted', halted, 'hold', hold,
      'verified', verified, 'filling', fill_after is not null,
      'lanes', array(select l from foldline.lanes l where generation = number order by lane))
    from foldline.generations where projection = p.name order by number),
  'requests', array(
    select json_build_object('id', id, 'action', action) from foldline.requests
    where projection = p.name and answer is null order by id limit 16))
from foldline.projections p where name = $1
