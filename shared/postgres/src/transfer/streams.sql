-- How far the store has each of the file's streams. If a writer takes one further, the insert collides with it.
create temporary table streams on commit drop as
select earliest.stream, earliest.event, earliest.line,
       coalesce(latest.version, 0) as stored_version, coalesce(latest.low, earliest.low) as low
from pg_temp.placed earliest left join lateral (
  select version, low from foldline.events where stream = earliest.stream order by version desc limit 1
) latest on true
where earliest.previous_version is null;

analyze pg_temp.streams (stream, stored_version);

create temporary table new_categories on commit drop as
select split_part(stream, '-', 1) as name, min(event) as event, min(line) as line
from pg_temp.streams
where split_part(stream, '-', 1) not in (select name collate "C" from foldline.categories)
group by 1;
