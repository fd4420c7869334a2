-- ARGV: whether to repair, a cursor, a page size, and a key that fits a set's pattern.
-- Returns the next cursor, and the members of this page that have not joined the set.
local repair, cursor, page_size, set = ARGV[1] == '1', ARGV[2], ARGV[3], ARGV[4]
if not is_own_set(set) then
  return { '0', {} }
end

local page, extra = redis.call('SSCAN', set, cursor, 'COUNT', page_size), {}
for _, id in ipairs(page[2]) do
  if not has_joined(id, set) then
    extra[#extra + 1] = id
    if repair then
      redis.call('SREM', set, id)
    end
  end
end
return { page[1], extra }
