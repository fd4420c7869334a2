-- `streams` maps a stream's id to "<generation> <version> <JSON array of the sets that it joined>".
-- `marks` maps "<generation> <writer>" to "<count> <witness as JSON>".
-- Numbers stay decimal text throughout, since Lua's own are doubles.
local streams, marks, owner = KEYS[1], KEYS[2], KEYS[3]

-- A field of `streams` that no id can be. It tells a model that is empty from one that was deleted.
local CREATED = '\0created'

-- The sets of a stream that has no hash, spelled apart from those of a hash that is in no set.
local NO_HASH = '[ ]'

-- How many members of a set are asked whether it is this model's.
local SAMPLE = 200

local function type_of(key)
  return redis.call('TYPE', key).ok
end

local function is_created()
  local marks_type = type_of(marks)
  return (marks_type == 'hash' or marks_type == 'none')
    and type_of(streams) == 'hash'
    and redis.call('HEXISTS', streams, CREATED) == 1
end

-- Returns the generation, the version and the sets. A record that is absent or spoiled counts as never written.
local function parse_record(record)
  local generation, version, sets = string.match(record or '', '^(%d+) (%d+) (%[.*%])$')
  return generation or '0', version or '0', sets or '[]'
end

local function record_of(id)
  return parse_record(redis.call('HGET', streams, id))
end

local function keys_in(sets)
  local is_json, keys = pcall(cjson.decode, sets)
  return is_json and keys or {}
end

local function wrote_hash(version, sets)
  return version ~= '0' and sets ~= NO_HASH
end

local function has_joined(id, set)
  for _, joined in ipairs(keys_in(select(3, record_of(id)))) do
    if joined == set then
      return true
    end
  end
  return false
end

-- An empty set does not exist, so one of this model's has a member that was put there by it.
local function is_own_set(set)
  if type_of(set) ~= 'set' then
    return false
  end
  local cursor, asked = '0', 0
  repeat
    local page = redis.call('SSCAN', set, cursor)
    for _, id in ipairs(page[2]) do
      if has_joined(id, set) then
        return true
      end
    end
    cursor, asked = page[1], asked + #page[2]
  until cursor == '0' or asked >= SAMPLE
  return false
end

local function may_join(set)
  return type_of(set) == 'none' or is_own_set(set)
end

local function leave(id, sets)
  for _, set in ipairs(keys_in(sets)) do
    if type_of(set) == 'set' then
      redis.call('SREM', set, id)
    end
  end
end

