{{/*
Before it upgrades the driver or changes MIG, NVIDIA's GPU Operator pauses its nvidia.com/gpu.deploy.* node labels.
From 26.7 it then waits for the DaemonSet pods that have gpu.deploy.client in their nodeSelector. Such a pod runs on no
node without that label, so each component has two DaemonSets, of which a node gets one:

  NAME-operator   where the label is "true".
  NAME            where the label is absent. It leaves while an older operator has paused its own components.

The selector of NAME matches the pods of both, so kubectl exec daemonset/NAME works on every cluster.
Takes the root, and whether this is NAME-operator.
*/}}
{{- define "gpuwrap.placement" -}}
{{- $values := (index . 0).Values }}
{{- $client := "nvidia.com/gpu.deploy.client" }}
{{- $nodeSelector := deepCopy ($values.nodeSelector | default dict) }}
{{- $affinity := deepCopy ($values.affinity | default dict) }}
{{- if index . 1 }}
  {{- $_ := set $nodeSelector $client "true" }}
{{- else }}
  {{- $paused := list "paused-for-driver-upgrade" "paused-for-mig-change" "paused-for-mig-change_paused-for-driver-upgrade" }}
  {{- $rules := list (dict "key" $client "operator" "DoesNotExist") }}
  {{- /* Several, since a label that a site has set to "false" is never paused. */}}
  {{- range list "device-plugin" "dcgm-exporter" "dcgm-exporter-dra" "gpu-feature-discovery" "operator-validator" }}
    {{- $rules = append $rules (dict "key" (print "nvidia.com/gpu.deploy." .) "operator" "NotIn" "values" $paused) }}
  {{- end }}
  {{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
  {{- $nodeAffinity := $affinity.nodeAffinity | default dict }}
  {{- $terms := dig $required "nodeSelectorTerms" (list dict) $nodeAffinity }}
  {{- /* A node needs to meet only one term, so each gets the rules. */}}
  {{- range $terms }}
    {{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) $rules) }}
  {{- end }}
  {{- $_ := set $affinity "nodeAffinity" (set $nodeAffinity $required (dict "nodeSelectorTerms" $terms)) }}
{{- end }}
{{- dict "nodeSelector" $nodeSelector "affinity" $affinity | toYaml }}
{{- end }}
