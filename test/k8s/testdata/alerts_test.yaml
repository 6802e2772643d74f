# For promtool test rules. Each series has a value a minute.
rule_files: [../../../deploy/helm/gpuwrap/files/alerts.yaml]
tests:
  - name: only a GPU that is held, and idle throughout, is idle
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_UTIL{Hostname="n1", gpu="0", namespace="ml", pod="notebook"}', values: 0x40}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{Hostname="n1", gpu="1", hpc_job="4711"}', values: 2x40}
      - {series: 'DCGM_FI_PROF_GR_ENGINE_ACTIVE{Hostname="n1", gpu="2", GPU_I_ID="1", namespace="ml", pod="slice"}', values: 0.01x40}
      - {series: 'DCGM_FI_PROF_GR_ENGINE_ACTIVE{Hostname="n1", gpu="2", GPU_I_ID="2", namespace="ml", pod="busy-slice"}', values: 0.6x40}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{Hostname="n1", gpu="3"}', values: 0x40}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{Hostname="n1", gpu="4", namespace="ml", pod="bursty"}', values: 0x20 90 0x20}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{Hostname="n1", gpu="5", namespace="ml", pod="unknown"}', values: 0x10 stale}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{Hostname="n1", gpu="6", UUID="f", namespace="ml", pod="stuck"}', values: 0x40}
      - {series: 'DCGM_FI_DEV_POWER_USAGE{Hostname="n1", gpu="6", UUID="f", pod="stuck"}', values: 600x40}
      - {series: 'gpuagent_resting_power_watts{Hostname="n1", gpu="6", UUID="f"}', values: 214x40}
      - {series: 'DCGM_FI_DEV_GPU_UTIL{Hostname="n1", gpu="7", UUID="g", hpc_job="9"}', values: 0x40}
      - {series: 'DCGM_FI_DEV_POWER_USAGE{Hostname="n1", gpu="7", UUID="g", hpc_job="9"}', values: 120x40}
      - {series: 'gpuagent_resting_power_watts{Hostname="n1", gpu="7", UUID="g"}', values: 214x40}
    alert_rule_test:
      - {eval_time: 29m, alertname: GPUIdle}
      - eval_time: 35m
        alertname: GPUIdle
        exp_alerts:
          - exp_labels: {severity: info, Hostname: n1, gpu: "0", namespace: ml, pod: notebook}
            exp_annotations: {summary: Pod ml/notebook has held GPU 0 of n1 idle for 30 minutes.}
          - exp_labels: {severity: info, Hostname: n1, gpu: "1", hpc_job: "4711"}
            exp_annotations: {summary: Job 4711 has held GPU 1 of n1 idle for 30 minutes.}
          - exp_labels: {severity: info, Hostname: n1, gpu: "2", GPU_I_ID: "1", namespace: ml, pod: slice}
            exp_annotations: {summary: Pod ml/slice has held GPU 2 of n1 idle for 30 minutes.}
          - exp_labels: {severity: info, Hostname: n1, gpu: "7", UUID: g, hpc_job: "9"}
            exp_annotations: {summary: Job 9 has held GPU 7 of n1 idle for 30 minutes.}

  - name: a hot card alerts once, whoever holds it
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_TEMP{Hostname="n1", gpu="0", UUID="a", pod="first"}', values: 90x3 stale}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{Hostname="n1", gpu="0", UUID="a", pod="second"}', values: _x3 91x7}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{Hostname="n1", gpu="1", UUID="b"}', values: 70x4 90x2 70x4}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{Hostname="n1", gpu="2", UUID="junction"}', values: 92x10}
      - {series: 'gpuagent_slowdown_temperature_celsius{Hostname="n1", gpu="2", UUID="junction"}', values: 100x10}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{Hostname="n1", gpu="3", UUID="low"}', values: 82x10}
      - {series: 'gpuagent_slowdown_temperature_celsius{Hostname="n1", gpu="3", UUID="low"}', values: 83x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: GPUHot}
      - eval_time: 7m
        alertname: GPUHot
        exp_alerts:
          - exp_labels: {severity: warning, Hostname: n1, gpu: "0", UUID: a}
            exp_annotations: {summary: GPU 0 of n1 is at 91 °C. Check the node's cooling.}
          - exp_labels: {severity: warning, Hostname: n1, gpu: "3", UUID: low}
            exp_annotations: {summary: GPU 3 of n1 is at 82 °C. Check the node's cooling.}

  - name: an Xid alerts for a while, and again if it recurs, but not for a new pod
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_XID_ERRORS{Hostname="n1", gpu="0", UUID="a", pod="first"}', values: 0x19 79x20 stale}
      - {series: 'DCGM_FI_DEV_XID_ERRORS{Hostname="n1", gpu="0", UUID="a", pod="second"}', values: _x41 79x30}
      - {series: 'gpuagent_xid_errors_total{UUID="a"}', values: 0x19 1x39 2x11}
      - {series: 'DCGM_FI_DEV_XID_ERRORS{Hostname="n1", gpu="1", UUID="b"}', values: 0x70}
    alert_rule_test:
      - {eval_time: 19m, alertname: GPUXidError}
      - eval_time: 21m
        alertname: GPUXidError
        exp_alerts:
          - exp_labels: {severity: warning, Hostname: n1, gpu: "0", UUID: a}
            exp_annotations: {summary: GPU 0 of n1 reported Xid 79. The node's kernel log has the details.}
      - {eval_time: 45m, alertname: GPUXidError}
      - eval_time: 62m
        alertname: GPUXidError
        exp_alerts:
          - exp_labels: {severity: warning, Hostname: n1, gpu: "0", UUID: a}
            exp_annotations: {summary: GPU 0 of n1 reported Xid 79. The node's kernel log has the details.}

  - name: with no count, a code that appears or changes alerts
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_XID_ERRORS{Hostname="n1", gpu="0", UUID="a"}', values: _x20 13x29 48x10}
    alert_rule_test:
      - eval_time: 21m
        alertname: GPUXidError
        exp_alerts:
          - exp_labels: {severity: warning, Hostname: n1, gpu: "0", UUID: a}
            exp_annotations: {summary: GPU 0 of n1 reported Xid 13. The node's kernel log has the details.}
      - {eval_time: 45m, alertname: GPUXidError}
      - eval_time: 52m
        alertname: GPUXidError
        exp_alerts:
          - exp_labels: {severity: warning, Hostname: n1, gpu: "0", UUID: a}
            exp_annotations: {summary: GPU 0 of n1 reported Xid 48. The node's kernel log has the details.}

  - name: memory that stays full
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_FB_USED{Hostname="n1", gpu="0"}', values: 79200x15}
      - {series: 'DCGM_FI_DEV_FB_FREE{Hostname="n1", gpu="0"}', values: 800x15}
      - {series: 'DCGM_FI_DEV_FB_USED{Hostname="n1", gpu="1"}', values: 72000x15}
      - {series: 'DCGM_FI_DEV_FB_FREE{Hostname="n1", gpu="1"}', values: 8000x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: GPUMemoryFull}
      - eval_time: 11m
        alertname: GPUMemoryFull
        exp_alerts:
          - exp_labels: {severity: info, Hostname: n1, gpu: "0"}
            exp_annotations: {summary: The memory of GPU 0 of n1 is 99% full. Some frameworks reserve it all on purpose.}

  - name: an agent in trouble, but not one that was told to let go
    interval: 1m
    input_series:
      - {series: 'gpuagent_driver_up{instance="hung"}', values: 0x10}
      - {series: 'gpuagent_gpu_up{instance="one-lost", UUID="a"}', values: 0x10}
      - {series: 'gpuagent_gpu_up{instance="one-lost", UUID="b"}', values: 1x10}
      - {series: 'gpuagent_driver_up{instance="released"}', values: 0x10}
      - {series: 'gpuagent_driver_released{instance="released"}', values: 1x10}
      - {series: 'gpuagent_kubelet_age_seconds{instance="cut-off"}', values: 0+60x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: GPUAgentBlind}
      - eval_time: 6m
        alertname: GPUAgentBlind
        exp_alerts:
          - exp_labels: {severity: warning, instance: hung}
            exp_annotations: {summary: The agent at hung gets no readings from the driver. Its /health says why.}
          - exp_labels: {severity: warning, instance: one-lost, UUID: a}
            exp_annotations: {summary: The agent at one-lost gets no readings from a. Its /health says why.}
      - {eval_time: 4m, alertname: GPUAgentLostKubelet}
      - eval_time: 6m
        alertname: GPUAgentLostKubelet
        exp_alerts:
          - exp_labels: {severity: warning, instance: cut-off}
            exp_annotations: {summary: "The agent at cut-off cannot reach the kubelet, so its pod labels are out of date."}
