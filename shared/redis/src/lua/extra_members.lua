-- ARGV: whether to repair, a cursor, a page size, and a key that fits a set's pattern.
-- Returns the next cursor, whether the key is no set at all, and the members of this page that have not joined it.
local repair, cursor, page_size, set = ARGV[1] == '1', ARGV[2], ARGV[3], ARGV[4]

local function has_joined(id)
  for _, joined in ipairs(keys_in(select(3, record_of(id)))) do
    if joined == set then
      return true
    end
  end
  return false
end

local key_type = type_of(set)
if key_type ~= 'set' and key_type ~= 'none' then
  if repair then
    redis.call('DEL', set)
  end
  return { '0', 1, {} }
end

local page, extra = redis.call('SSCAN', set, cursor, 'COUNT', page_size), {}
for _, id in ipairs(page[2]) do
  if not has_joined(id) then
    extra[#extra + 1] = id
    if repair then
      redis.call('SREM', set, id)
    end
  end
end
return { page[1], 0, extra }
