select stream, version, id, type, occurred_at, data, metadata from foldline.events
where (stream, version) > ($1, $2) and stream < $3
  -- The empty union unpacks a long value once, not for each row.
  and not (select unseen + '{}' from foldline.head) @> seq
order by stream, version limit $4
