-- ARGV: the text before and after the id in a hash's key, then ids.
-- Returns for each its version, the type of its key, and the hash. A key that the model did not write counts as none.
local entries = {}
for at = 3, #ARGV do
  local key = ARGV[1] .. ARGV[at] .. ARGV[2]
  local _, version, sets = record_of(ARGV[at])
  local key_type = wrote_hash(version, sets) and type_of(key) or 'none'
  entries[at - 2] = { version, key_type, key_type == 'hash' and redis.call('HGETALL', key) or {} }
end
return entries
