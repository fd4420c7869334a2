-- Events a second in category $1 and lane $2, over the last $3 seconds or the last 200,000 events, whichever is shorter.
with recent as (
  select stream, low, extract(epoch from statement_timestamp() - stored_at)::float8 as age
  from foldline.events order by seq desc limit 200000
)
select count(*) filter (where age <= $3 and low = $2 and split_part(stream, '-', 1) = $1)
       / case count(*) when 200000 then least($3, max(age)) else $3 end
from recent
