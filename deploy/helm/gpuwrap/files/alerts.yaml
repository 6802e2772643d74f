# Prometheus alerts for gpuagent's metrics. The first four also work on dcgm-exporter's.
groups:
  - name: gpuwrap
    rules:
      - alert: GPUIdle
        # A MIG slice has no utilization, so its engine's activity stands in.
        # Utilization can stick at 0, which working power shows.
        expr: |
          (DCGM_FI_DEV_GPU_UTIL{pod!=""} or DCGM_FI_DEV_GPU_UTIL{hpc_job!=""}
            or 100 * DCGM_FI_PROF_GR_ENGINE_ACTIVE{pod!="", GPU_I_ID!=""} or 100 * DCGM_FI_PROF_GR_ENGINE_ACTIVE{hpc_job!="", GPU_I_ID!=""}) < 5
          unless on (UUID) (max by (UUID) (DCGM_FI_DEV_POWER_USAGE) > max by (UUID) (gpuagent_resting_power_watts))
        for: 30m
        labels: {severity: info}
        annotations:
          summary: >-
            {{ if $labels.pod }}Pod {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}Job {{ $labels.hpc_job }}{{ end }}
            has held GPU {{ $labels.gpu }} of {{ $labels.Hostname }} idle for 30 minutes.
      - alert: GPUHot
        # Within 2 °C of where the card slows itself; or above 85 °C, if that is not known.
        expr: |
          max by (Hostname, gpu, UUID) (DCGM_FI_DEV_GPU_TEMP) > on (Hostname, gpu, UUID) (
            max by (Hostname, gpu, UUID) (gpuagent_slowdown_temperature_celsius) - 2
            or max by (Hostname, gpu, UUID) (DCGM_FI_DEV_GPU_TEMP) * 0 + 85)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ $labels.Hostname }} is at {{ $value }} °C. Check the node's cooling.
      - alert: GPUXidError
        # The gauge keeps the last code for ever, so this fires when it changes, or when the agent's count rises.
        expr: |
          max by (Hostname, gpu, UUID) (DCGM_FI_DEV_XID_ERRORS) > 0 and on (UUID) (
            increase(gpuagent_xid_errors_total[15m]) > 0
            or on (UUID) (max by (UUID) (DCGM_FI_DEV_XID_ERRORS) != max by (UUID) (DCGM_FI_DEV_XID_ERRORS offset 15m))
            or on (UUID) (max by (UUID) (DCGM_FI_DEV_XID_ERRORS) unless max by (UUID) (last_over_time(DCGM_FI_DEV_XID_ERRORS[1h] offset 15m))))
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ $labels.Hostname }} reported Xid {{ $value }}. The node's kernel log has the details.
      - alert: GPUMemoryFull
        expr: 100 * DCGM_FI_DEV_FB_USED / (DCGM_FI_DEV_FB_USED + DCGM_FI_DEV_FB_FREE) > 98
        for: 10m
        labels: {severity: info}
        annotations:
          summary: The memory of GPU {{ $labels.gpu }} of {{ $labels.Hostname }} is {{ $value | printf "%.0f" }}% full. Some frameworks reserve it all on purpose.
      - alert: GPUAgentBlind
        expr: (gpuagent_driver_up == 0 or gpuagent_gpu_up == 0) unless on (instance) gpuagent_driver_released == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The agent at {{ $labels.instance }} gets no readings from {{ with $labels.UUID }}{{ . }}{{ else }}the driver{{ end }}. Its /health says why.
      - alert: GPUAgentLostKubelet
        expr: gpuagent_kubelet_age_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: The agent at {{ $labels.instance }} cannot reach the kubelet, so its pod labels are out of date.
