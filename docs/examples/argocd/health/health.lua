-- Argo CD's health check for every Sandyard kind. It needs no standard library.

local status = obj.status or {}

if obj.metadata.deletionTimestamp then
  return { status = "Progressing", message = "Being deleted" }
end

if status.observedGeneration == obj.metadata.generation then
  -- Exactly one of these conditions is true.
  local healths = { Ready = "Healthy", Reconciling = "Progressing", Stalled = "Degraded" }
  for _, condition in ipairs(status.conditions or {}) do
    local health = healths[condition.type]
    if health and condition.status == "True" then
      return { status = condition.reason == "Suspended" and "Suspended" or health, message = condition.message }
    end
  end
end

return { status = "Progressing", message = "Waiting for the operator to see this spec" }
