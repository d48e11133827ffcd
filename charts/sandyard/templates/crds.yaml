{{- /*
These are templates because Helm never upgrades what is in a chart's crds/ folder.

They outlive the release. Deleting a CRD deletes its objects, and with them the VMs. Without the
policies, a user could name a Secret that they may not read, for the next operator to hand over.
*/}}
{{- if .Values.crds.install }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $generated := required "generated/crds.yaml is empty or missing" (.Files.Get "generated/crds.yaml") }}
{{- range regexSplit "(?m)^---\\s*$" $generated -1 | compact }}
---
{{ merge (fromYaml .) (dict "metadata" (dict "annotations" $keep)) | toYaml }}
{{- end }}
{{- end }}
