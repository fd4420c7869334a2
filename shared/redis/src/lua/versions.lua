-- ARGV: ids. Returns the version of each.
local versions = {}
for index, id in ipairs(ARGV) do
  versions[index] = select(2, record_of(id))
end
return versions
