-- ARGV: the text before and after the id in a hash's key, then ids.
-- Returns for each its version, the type of its key, and the hash.
local entries = {}
for at = 3, #ARGV do
  local key = ARGV[1] .. ARGV[at] .. ARGV[2]
  local key_type = type_of(key)
  local _, version = record_of(ARGV[at])
  entries[at - 2] = { version, key_type, key_type == 'hash' and redis.call('HGETALL', key) or {} }
end
return entries
