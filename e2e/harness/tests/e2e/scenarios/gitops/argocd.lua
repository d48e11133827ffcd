-- Runs health checks with no more than Argo CD gives them by default. The input is a Lua list of
-- {script, object} pairs, and the output a line for each: the status, a tab and the message.

local cases = assert(loadstring("return " .. io.read("*a")))()

-- Strings have no methods where the string library is closed.
debug.setmetatable("", nil)

for _, case in ipairs(cases) do
  local globals = { obj = case[2], table = table, ipairs = ipairs, pairs = pairs, tostring = tostring, type = type }
  local health = setfenv(assert(loadstring(case[1])), globals)()
  print(health.status, (string.gsub(health.message, "\n", " ")))
end
