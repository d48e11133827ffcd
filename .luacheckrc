std = "lua51"
-- Argo CD gives a health check the object, and opens no standard library that ours needs.
files["docs/examples/argocd"] = { std = { read_globals = { "obj", "ipairs" } } }
