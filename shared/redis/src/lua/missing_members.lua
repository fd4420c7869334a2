-- ARGV: whether to repair, a cursor over the streams, and a page size.
-- Returns the next cursor, and each set and id of this page where the id has joined the set but is not in it.
local repair = ARGV[1] == '1'
local page, missing = redis.call('HSCAN', streams, ARGV[2], 'COUNT', ARGV[3]), {}
for at = 1, #page[2], 2 do
  local id, record = page[2][at], page[2][at + 1]
  for _, set in ipairs(keys_in(select(3, parse_record(record)))) do
    if type_of(set) ~= 'set' or redis.call('SISMEMBER', set, id) == 0 then
      missing[#missing + 1] = { set, id }
      if repair and may_join(set) then
        redis.call('SADD', set, id)
      end
    end
  end
end
return { page[1], missing }
