select json_build_object(
  'is_reaction', reacts_to is not null, 'in_place', in_place, 'paused', paused,
  'running', exists (select from foldline.leases where starts_with(name, p.name || ' v') and expires_at > now()),
  'building', (select version from foldline.candidates where projection = p.name),
  'serving', (select version from foldline.generations where projection = p.name and state = 'serving'),
  'retired', (select max(version) from foldline.generations where projection = p.name and state = 'retired'))
from foldline.projections p where name = $1
