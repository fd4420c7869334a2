-- The life of a generation: building, perhaps held, switching, serving, retired. Each step holds the projection's row.

-- Whether a process of this version holds its lease, or did within the grace.
create function foldline.is_running(projection text, version int, grace interval) returns boolean language sql stable as $$
  select exists (select from foldline.leases where name = projection || ' v' || version and expires_at > now() - grace)
$$;

create view foldline.candidates as select * from foldline.generations where state in ('building', 'held', 'switching');

create function foldline.drop_candidate(of_projection text) returns void language sql as $$
  select from foldline.projections where name = of_projection for no key update;
  delete from foldline.candidates where projection = of_projection and not has_served;
  update foldline.candidates set state = 'retired' where projection = of_projection;
$$;

-- Returns the generation that will serve this version next: one under way, one that served before, or a new one.
create function foldline.candidate_for(of_projection text, of_version int, reuse boolean) returns bigint
language plpgsql as $$
declare
  found_number bigint;
begin
  perform from foldline.projections where name = of_projection for no key update;
  -- One that is held without anyone asking has failed its verification.
  select number into found_number from foldline.candidates
  where projection = of_projection and version = of_version and (state <> 'held' or hold);
  if found_number is null then
    perform foldline.drop_candidate(of_projection);
    update foldline.generations set state = 'building', hold = false, report = null
    where reuse and projection = of_projection and version = of_version and state = 'retired' and not void
    returning number into found_number;
  end if;
  return coalesce(found_number, foldline.add_generation(of_projection, of_version, 'building'));
end $$;

-- Called for the highest version that runs. Starts the move to that version, or ends a move away from it.
create function foldline.adopt(of_projection text, of_version int) returns void language plpgsql as $$
begin
  perform from foldline.projections where name = of_projection for no key update;
  perform from foldline.generations
  where projection = of_projection and state = 'serving' and version = of_version and not void;
  if not found then
    perform foldline.candidate_for(of_projection, of_version, true);
  elsif exists (select from foldline.candidates where projection = of_projection and version <> of_version) then
    perform foldline.drop_candidate(of_projection);
  end if;
end $$;

-- The serving generation is kept for a rollback, unless its storage is the successor's too.
create function foldline.finish_switch(to_generation bigint) returns void language plpgsql as $$
declare
  p foldline.projections;
  leaving bigint;
begin
  select p2.* into p from foldline.projections p2 join foldline.generations g on g.projection = p2.name
  where g.number = to_generation;
  select number into leaving from foldline.generations where projection = p.name and state = 'serving';
  perform foldline.want_topics(leaving, false);
  delete from foldline.generations
  where projection = p.name and (state = 'retired' or (state = 'serving' and (void or p.in_place)));
  update foldline.generations set state = 'retired' where number = leaving;
  update foldline.generations set state = 'serving', has_served = true, hold = false, report = null
  where number = to_generation;
end $$;
