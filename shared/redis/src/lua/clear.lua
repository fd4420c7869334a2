-- ARGV: the text before and after the id in a hash's key, a cursor over the streams, and a page size.
-- Deletes all that was written for the streams of this page, and returns the next cursor.
if not is_created() then
  return '0'
end
local page = redis.call('HSCAN', streams, ARGV[3], 'COUNT', ARGV[4])
for at = 1, #page[2], 2 do
  local id = page[2][at]
  local key = ARGV[1] .. id .. ARGV[2]
  local _, version, sets = parse_record(page[2][at + 1])
  if wrote_hash(version, sets) and type_of(key) == 'hash' then
    redis.call('DEL', key)
  end
  leave(id, sets)
  if id ~= CREATED then
    redis.call('HDEL', streams, id)
  end
end
if page[1] == '0' then
  redis.call('DEL', streams, marks)
end
return page[1]
