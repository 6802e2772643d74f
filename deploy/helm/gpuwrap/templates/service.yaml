{{- if and .Values.agent.enabled .Values.agent.export }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "gpuwrap.name" . }}-agent
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "gpuwrap.labels" . | nindent 4 }}
spec:
  clusterIP: None # each node is scraped by itself
  selector:
    {{- include "gpuwrap.selector" . | nindent 4 }}
    app.kubernetes.io/component: agent
  ports:
    - {name: metrics, port: {{ .Values.agent.port }}, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "gpuwrap.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "gpuwrap.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "gpuwrap.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      relabelings: {{- toYaml .Values.serviceMonitor.relabelings | nindent 8 }}
{{- end }}
{{- else if .Values.serviceMonitor.enabled }}
{{- fail "serviceMonitor needs agent.enabled and agent.export" }}
{{- end }}
