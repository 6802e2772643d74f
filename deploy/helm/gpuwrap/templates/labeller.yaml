{{- define "gpuwrap.labeller" -}}
{{- $labeller := .Values.labeller -}}
{{ include "gpuwrap.pod" . }}
containers:
  - name: labeller
    {{- include "gpuwrap.image" . | nindent 4 }}
    command: [gpuagent, label]
    args:
      - {{ printf "--output-file=/features/%s" $labeller.fileName | quote }}
      - {{ eq $labeller.kind "Job" | ternary "--oneshot" (printf "--sleep-interval=%s" $labeller.sleepInterval) }}
      {{- with $labeller.migStrategy }}
      - --mig-strategy={{ . }}
      {{- end }}
      {{- if $labeller.pluginConfig.configMap }}
      - {{ printf "--config-file=/config/%s" $labeller.pluginConfig.key | quote }}
      {{- end }}
      {{- range $labeller.extraArgs }}
      - {{ quote . }}
      {{- end }}
    env: {{- include "gpuwrap.driverEnv" . | nindent 6 }}
    {{- include "gpuwrap.driverSecurity" . | nindent 4 }}
    resources: {{- toYaml $labeller.resources | nindent 6 }}
    volumeMounts:
      - {name: features, mountPath: /features}
      {{- if $labeller.pluginConfig.configMap }}
      - {name: config, mountPath: /config, readOnly: true}
      {{- end }}
      {{- include "gpuwrap.driverMount" . | nindent 6 }}
volumes:
  - {name: features, hostPath: {path: {{ quote $labeller.featuresDir }}, type: DirectoryOrCreate}}
  {{- with $labeller.pluginConfig.configMap }}
  - {name: config, configMap: {name: {{ quote . }}}}
  {{- end }}
  {{- include "gpuwrap.driverVolume" . | nindent 2 }}
{{- end }}

{{- if not .Values.labeller.enabled }}
{{- else if eq .Values.labeller.kind "DaemonSet" }}
{{- range $underOperator := list false true }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "gpuwrap.name" $ }}-labeller{{ if $underOperator }}-operator{{ end }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "gpuwrap.labels" $ | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "gpuwrap.podSelector" (list $ "labeller" $underOperator) | nindent 6 }}
  template:
    metadata: {{- include "gpuwrap.podMetadata" (list $ "labeller" $underOperator) | nindent 6 }}
    spec:
      {{- include "gpuwrap.placement" (list $ $underOperator) | nindent 6 }}
      {{- include "gpuwrap.labeller" $ | nindent 6 }}
{{- end }}
{{- else if eq .Values.labeller.kind "Job" }}
{{- range $node := .Values.labeller.nodes }}
---
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so each upgrade makes a new one.
  name: {{ include "gpuwrap.name" $ }}-label-{{ sha256sum $node | trunc 8 }}-{{ $.Release.Revision }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "gpuwrap.labels" $ | nindent 4 }}
spec:
  template:
    metadata: {{- include "gpuwrap.podMetadata" (list $ "labeller" false) | nindent 6 }}
    spec:
      nodeName: {{ quote $node }}
      restartPolicy: OnFailure
      {{- pick $.Values "nodeSelector" "affinity" | toYaml | nindent 6 }}
      {{- include "gpuwrap.labeller" $ | nindent 6 }}
{{- else }}
{{- fail "labeller.kind=Job runs once on each node that you name: --set 'labeller.nodes={NODE,...}'" }}
{{- end }}
{{- else }}
{{- fail (printf "labeller.kind is %q; it must be DaemonSet or Job" .Values.labeller.kind) }}
{{- end }}
