{{/* Short enough to take a suffix and still be a label's value. */}}
{{- define "gpuwrap.name" -}}
{{ ternary .Release.Name (printf "%s-gpuwrap" .Release.Name) (contains "gpuwrap" .Release.Name) | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "gpuwrap.selector" -}}
app.kubernetes.io/name: gpuwrap
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gpuwrap.labels" -}}
{{ include "gpuwrap.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "gpuwrap.image" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes the root, a component's name, and whether the pods are those that the GPU Operator waits for. */}}
{{- define "gpuwrap.podSelector" -}}
{{ include "gpuwrap.selector" (index . 0) }}
app.kubernetes.io/component: {{ index . 1 }}
{{- if index . 2 }}
gpuwrap/gpu-operator-client: "true"
{{- end }}
{{- end }}

{{/* Takes the same. */}}
{{- define "gpuwrap.podMetadata" -}}
{{- $root := index . 0 -}}
labels:
  {{- include "gpuwrap.podSelector" . | nindent 2 }}
  {{- with $root.Values.podLabels }}{{ toYaml . | nindent 2 }}{{ end }}
annotations:
  kubectl.kubernetes.io/default-container: {{ index . 1 }}
  {{- with $root.Values.podAnnotations }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* The pods run as uid 0, which owns the kubelet's socket and the host's folders, but with no capability. securityContext is last, so that a caller can add to it. */}}
{{- define "gpuwrap.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- range $key, $value := pick .Values "imagePullSecrets" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- with .Values.driver.runtimeClassName }}
runtimeClassName: {{ quote . }}
{{- end }}
securityContext:
  runAsUser: 0
  runAsGroup: 0
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "gpuwrap.confined" -}}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "gpuwrap.driverSecurity" -}}
{{- if .Values.driver.hostLibraryPath -}}
securityContext:
  readOnlyRootFilesystem: true
  privileged: true
{{- else if .Values.driver.mig -}}
securityContext:
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL], add: [SYS_ADMIN]}
{{- else -}}
{{ include "gpuwrap.confined" . }}
{{- end }}
{{- end }}

{{- define "gpuwrap.driverEnv" -}}
- {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
{{- if .Values.driver.hostLibraryPath }}
- {name: LD_LIBRARY_PATH, value: /driver}
{{- else }}
- {name: NVIDIA_VISIBLE_DEVICES, value: all}
- {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
{{- if .Values.driver.mig }}
- {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
{{- end }}
{{- end }}
{{- end }}

{{- define "gpuwrap.driverMount" -}}
{{ if .Values.driver.hostLibraryPath }}- {name: driver, mountPath: /driver, readOnly: true}{{ end }}
{{- end }}

{{- define "gpuwrap.driverVolume" -}}
{{ with .Values.driver.hostLibraryPath }}- {name: driver, hostPath: {path: {{ quote . }}, type: Directory}}{{ end }}
{{- end }}
