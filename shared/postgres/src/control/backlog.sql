with runs as (
  select greatest(last_position - (last_seq - first_seq) - 1, $2) as after, least(last_position, $3) as until
  from foldline.journal where last_position > $2 and case $1 when 'high' then has_high else has_low end
), extent as (
  select min(after) as after, sum(greatest(until - after, 0)) as positions from runs
), sample as (
  select extent.after, least(extent.after + $4, $3) as until,
         positions / nullif((select sum(greatest(least(r.until, extent.after + $4) - r.after, 0)) from runs r), 0) as scale
  from extent
)
select json_object_agg(category, json_build_array(events, seconds)) from (
  select split_part(e.stream, '-', 1) as category, (count(*) * scale)::bigint as events,
         greatest(extract(epoch from now() - min(e.stored_at)), 0) as seconds
  from sample, foldline.events_between(sample.after, sample.until, $1) e where scale is not null group by 1, scale
) categories having count(*) > 0
