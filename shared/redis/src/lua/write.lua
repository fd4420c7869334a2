-- ARGV: these six, then for each change: id, version, the version that it repairs or '', sets, the number of fields,
-- and each field's name and value. The mark is '' in all but the last call of a write.
local key_start, key_end, generation, writer, least_count, mark = unpack(ARGV, 1, 6)

-- `unpack` is limited to a few thousand values. This must be even.
local ARGUMENTS_AT_ONCE = 1000

local function is_below(one, other)
  return #one < #other or (#one == #other and one < other)
end

local function counts(version, repairs, old_generation, old_version)
  if is_below(generation, old_generation) then
    return false
  end
  return repairs == old_version
    or is_below(old_version, version)
    or (version == old_version and generation ~= old_generation)
end

local function replace_hash(key, first, last)
  redis.call('DEL', key)
  for from = first, last, ARGUMENTS_AT_ONCE do
    redis.call('HSET', key, unpack(ARGV, from, math.min(from + ARGUMENTS_AT_ONCE - 1, last)))
  end
end

-- A hash that is just as this model would write it is taken for its own, whose record was lost.
local function equals(key, first, last)
  if type_of(key) ~= 'hash' or #redis.call('HGETALL', key) ~= last - first + 1 then
    return false
  end
  for at = first, last, 2 do
    if redis.call('HGET', key, ARGV[at]) ~= ARGV[at + 1] then
      return false
    end
  end
  return true
end

-- The sets that were found to be this model's, in this call.
local joinable = {}

-- Returns the first of the sets that is someone else's.
local function foreign_set(id, sets, is_recovered)
  for _, set in ipairs(sets) do
    joinable[set] = joinable[set]
      or may_join(set)
      or (is_recovered and type_of(set) == 'set' and redis.call('SISMEMBER', set, id) == 1)
    if not joinable[set] then
      return set
    end
  end
end

-- Returns the key that stands in the way, having changed nothing.
local function store(id, sets, first, last, old_version, old_sets, is_rewrite)
  local key, has_view = key_start .. id .. key_end, last >= first
  local key_type = type_of(key)
  local is_own = key_type == 'none' or (key_type == 'hash' and wrote_hash(old_version, old_sets))
  if has_view and not is_own and not equals(key, first, last) then
    return key
  end
  if sets ~= old_sets or is_rewrite then
    local joined = keys_in(sets)
    local foreign = foreign_set(id, joined, not is_own)
    if foreign then
      return foreign
    end
    leave(id, old_sets)
    for _, set in ipairs(joined) do
      redis.call('SADD', set, id)
    end
  end
  if is_own then
    replace_hash(key, first, last)
  end
end

if not is_created() then
  return redis.error_reply('LOST the keys of this model are gone')
end
local old_count = string.match(redis.call('HGET', marks, writer) or '', '^%d+') or '0'
if is_below(old_count, least_count) then
  return redis.error_reply('LOST earlier writes are gone')
end

local at, arguments = 7, #ARGV
while at < arguments do
  local id, version, repairs, sets, fields = unpack(ARGV, at, at + 4)
  local last = at + 4 + 2 * tonumber(fields)
  local old_generation, old_version, old_sets = record_of(id)
  if counts(version, repairs, old_generation, old_version) then
    local foreign = store(id, sets, at + 5, last, old_version, old_sets, generation ~= old_generation)
    if foreign then
      return redis.error_reply('FOREIGN ' .. foreign)
    elseif last < at + 5 and sets == '[]' then
      sets = NO_HASH
    end
    if version == '0' then
      redis.call('HDEL', streams, id)
    else
      redis.call('HSET', streams, id, generation .. ' ' .. version .. ' ' .. sets)
    end
  end
  at = last + 1
end

if mark ~= '' and not is_below(string.match(mark, '^%d+'), old_count) then
  redis.call('HSET', marks, writer, mark)
end
