with wrong as (
  select {key}, {expected} as _expected, {found} as _found
  from (
    select true as _counted, r.*
    from {schema}._streams s, jsonb_array_elements(s.sums::jsonb) run, jsonb_array_elements(run -> 1) c,
         jsonb_populate_record(null::{relation}, jsonb_build_object({members})) r
    where run ->> 0 = $1
    union all
    select false, * from {relation}
  ) both_sides
  group by {key} having {expected} <> {found}
), repaired as ({repair})
select concat_ws(' ', {key}),
       case when 0 <> any (_expected) then json_object($3, _expected::text[])::text end,
       case when 0 <> any (_found) then json_object($3, _found::text[])::text end
from wrong
