{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "gpuwrap.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "gpuwrap.labels" . | nindent 4 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpuwrap.name" . }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "gpuwrap.labels" . | nindent 4 }}
    {{- with .Values.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  gpuwrap.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- if .Values.adapterRule.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpuwrap.name" . }}-adapter
  namespace: {{ .Values.adapterRule.namespace | default .Release.Namespace | quote }}
  labels: {{- include "gpuwrap.labels" . | nindent 4 }}
data:
  config.yaml: |
    rules:
      - seriesQuery: '{__name__=~"DCGM_FI_DEV_(GPU_UTIL|MEM_COPY_UTIL|FB_USED|POWER_USAGE)|DCGM_FI_PROF_GR_ENGINE_ACTIVE",namespace!="",pod!=""}'
        resources:
          overrides:
            namespace: {resource: namespace}
            pod: {resource: pod}
        metricsQuery: 'avg by (<<.GroupBy>>) (avg_over_time(<<.Series>>{<<.LabelMatchers>>}[{{ .Values.adapterRule.window }}]))'
{{- end }}
