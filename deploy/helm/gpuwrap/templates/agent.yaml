{{- if .Values.agent.enabled }}
{{- $agent := .Values.agent }}
{{- /* OTLP exports wait in the store while their receiver is down. */}}
{{- $agentStores := or $agent.record (contains "OTEL_" (toJson $agent.extraEnv)) }}
{{- $stores := or $agentStores .Values.push.url }}
{{- $deletes := not (has (toString .Values.push.deleteAfter) (list "" "<nil>")) }}
{{- /* The sidecar would refuse it, and its crashes would take the agent out of the Service. */}}
{{- $age := toString .Values.push.deleteAfter }}
{{- if and $deletes (ne $age "0") (regexMatch "^[0-9.]+([mMy]|mo|[mnuµ]s)?$" $age) }}
{{- fail "push.deleteAfter needs a clear unit, such as 90d, 12h or 90min" }}
{{- end }}
{{- if and $deletes (hasPrefix "kafka://" (toString .Values.push.url)) }}
{{- fail "push.deleteAfter needs a copy of the files, which Kafka does not keep" }}
{{- end }}
{{- /* An upgrade with --reuse-values does not see a default that is newer than the release. */}}
{{- $readerGroup := .Values.store.readerGroup | default 9400 | int64 }}
{{- if le $readerGroup 0 }}{{ fail "store.readerGroup must be a group's number, such as 9400" }}{{ end }}
{{- if not (or $agent.export $agent.record) }}{{ fail "agent.export and agent.record are both false; to run no agent, set agent.enabled=false" }}{{ end }}
{{- range $underOperator := list false true }}
{{- with $ }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "gpuwrap.name" . }}-agent{{ if $underOperator }}-operator{{ end }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "gpuwrap.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "gpuwrap.podSelector" (list . "agent" $underOperator) | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata: {{- include "gpuwrap.podMetadata" (list . "agent" $underOperator) | nindent 6 }}
    spec:
      {{- include "gpuwrap.pod" . | nindent 6 }}
        {{- if .Values.store.openToPods }}
        supplementalGroups: [{{ $readerGroup }}]
        {{- end }}
      {{- include "gpuwrap.placement" (list . $underOperator) | nindent 6 }}
      serviceAccountName: {{ include "gpuwrap.name" . }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- if and $stores .Values.store.openToPods }}
      initContainers:
        - name: open-store
          {{- include "gpuwrap.image" . | nindent 10 }}
          command: [sh, -c, "chgrp {{ $readerGroup }} /var/lib/gpuwrap && chmod 3777 /var/lib/gpuwrap"]
          {{- include "gpuwrap.confined" . | nindent 10 }}
          resources: {{- toYaml $agent.resources | nindent 12 }}
          volumeMounts:
            - {name: store, mountPath: /var/lib/gpuwrap}
      {{- end }}
      containers:
        - name: agent
          {{- include "gpuwrap.image" . | nindent 10 }}
          command: [gpuagent, serve]
          args:
            - --address=:{{ $agent.port }}
            - --dir=/var/lib/gpuwrap
            - --interval={{ $agent.interval }}
            {{- if not $agent.export }}
            - --no-export
            {{- end }}
            {{- if not $agent.record }}
            - --no-record
            {{- end }}
            {{- range $agent.recordedPodLabels }}
            - {{ printf "--pod-label=%s" . | quote }}
            {{- end }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- include "gpuwrap.driverEnv" . | nindent 12 }}
            {{- with $agent.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- if $agent.export }}
          ports:
            - {name: metrics, containerPort: {{ $agent.port }}}
          # Not /health: with a hung driver the agent must stay in the Service, so that Prometheus learns of it.
          readinessProbe: {tcpSocket: {port: metrics}, periodSeconds: 5}
          livenessProbe: {httpGet: {path: /metrics, port: metrics}, periodSeconds: 30, timeoutSeconds: 10}
          {{- end }}
          {{- include "gpuwrap.driverSecurity" . | nindent 10 }}
          resources: {{- toYaml $agent.resources | nindent 12 }}
          volumeMounts:
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: run, mountPath: /run/gpuagent}
            - {name: tmp, mountPath: /tmp}
            {{- if $agentStores }}
            - {name: store, mountPath: /var/lib/gpuwrap}
            {{- end }}
            {{- if $agent.record }}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- end }}
            {{- include "gpuwrap.driverMount" . | nindent 12 }}
        {{- if .Values.push.url }}
        - name: push
          {{- include "gpuwrap.image" . | nindent 10 }}
          command: [gpuagent, push]
          args:
            - --dir=/var/lib/gpuwrap
            - --follow
            {{- with .Values.push.every }}
            - --every={{ . }}
            {{- end }}
            - --grace={{ max 1 (sub .Values.terminationGracePeriodSeconds 5) }}s
            {{- if $deletes }}
            - --delete-after={{ .Values.push.deleteAfter }}
            - --yes
            {{- end }}
            {{- range .Values.push.extraArgs }}
            - {{ quote . }}
            {{- end }}
            - {{ quote .Values.push.url }}
          {{- with .Values.push.secretName }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          {{- with .Values.push.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          # The last upload comes after the agent's last rows.
          lifecycle: {preStop: {exec: {command: [sleep, "3"]}}}
          {{- if or $deletes .Values.store.openToPods }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [DAC_OVERRIDE]} # wrapped pods' files are their users'
          {{- else }}
          {{- include "gpuwrap.confined" . | nindent 10 }}
          {{- end }}
          resources: {{- toYaml .Values.push.resources | nindent 12 }}
          volumeMounts:
            - {name: store, mountPath: /var/lib/gpuwrap}
            {{- if .Values.push.filesSecretName }}
            - {name: push-files, mountPath: /etc/gpuwrap-push, readOnly: true}
            {{- end }}
        {{- end }}
      volumes:
        {{- if and .Values.push.url .Values.push.filesSecretName }}
        - {name: push-files, secret: {secretName: {{ quote .Values.push.filesSecretName }}}}
        {{- end }}
        - {name: pod-resources, hostPath: {path: {{ printf "%s/pod-resources" $agent.kubeletRoot | quote }}, type: Directory}}
        - {name: run, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- if $stores }}
        - {name: store, hostPath: {path: {{ quote .Values.store.hostPath }}, type: DirectoryOrCreate}}
        {{- end }}
        {{- if $agent.record }}
        # Mounted by hand, so that only the agent's container has it.
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        {{- end }}
        {{- include "gpuwrap.driverVolume" . | nindent 8 }}
{{- end }}
{{- end }}
{{- else if .Values.push.url }}
{{- fail "push runs beside the agent; set agent.enabled=true" }}
{{- end }}
